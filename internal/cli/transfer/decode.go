package transfer

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/cli/sheet"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/internal/site/sitefile"
	"github.com/shingle-proxy/shingle/internal/util/textutil"
)

// A row is a record on its way to the API.
type row struct {
	file  string
	line  int
	kind  kind          // 0 for a remark, or if it cannot be told
	label string        // the hostname, or the tenant or site as people write it, if it is valid
	host  hostname.Name // of a domain

	entry    *shinglev1.Entry // nil if there is nothing to send
	err      error
	warnings []string
	// implied are the tenant and the site that go before the row, though its source has no rows for them.
	implied []row
}

// A decoder makes one record into an entry, whose update_fields name just what the record gives.
// It keeps its first error.
type decoder struct {
	row
	*Options
	cells  cells
	notes  map[string]string
	origin *shinglev1.Origin
	paths  []string
}

func (o *Options) decode(rec record) row {
	d := decoder{row: row{file: rec.file, line: rec.line, err: rec.err, warnings: rec.caveats}, Options: o, cells: rec.cells, notes: rec.notes, origin: rec.origin}
	if rec.remark != "" {
		d.warnings = []string{rec.remark}
	}
	if rec.err != nil || rec.remark != "" {
		if host, err := parseHostname(rec.cells[colDomain]); err == nil {
			d.label = host.String()
		}
		return d.row
	}
	for c := range columnCount {
		if c != colDisplayName {
			d.cells[c] = sheet.Trim(d.cells[c])
		}
	}
	if text := d.cells[colTenant]; text != "" && d.TenantFrom != "" {
		d.cells[colTenant] = d.adopt(strings.TrimPrefix(text, "tenants/"))
	}
	entry := new(shinglev1.Entry)
	switch strings.ToLower(d.cells[colKind]) {
	case "", "domain":
		d.kind = domainKind
		entry.Resource = &shinglev1.Entry_Domain{Domain: d.domain()}
		if entry.GetDomain().GetVouched() {
			entry.Proof = cell(&d, colProof, "", parseProof)
		}
	case "tenant":
		d.kind = tenantKind
		entry.Resource = &shinglev1.Entry_Tenant{Tenant: d.tenant()}
		entry.DnsLabel, entry.DelegationUid = d.cells[colDNSLabel], d.cells[colDelegationUID]
	case "site":
		d.kind = siteKind
		entry.Resource = &shinglev1.Entry_Site{Site: d.site()}
	case "redirects":
		d.kind = redirectsKind
		entry.Resource = &shinglev1.Entry_Redirects{Redirects: d.redirects()}
	case "deployment":
		d.kind = deploymentKind
		entry.Resource = &shinglev1.Entry_DeploymentPolicy{DeploymentPolicy: d.deploymentPolicy()}
	default:
		d.check(colKind, errors.New("give domain, site, tenant, redirects or deployment"))
	}
	if d.kind&resourceKinds != 0 {
		d.policies(entry)
	}
	for c := range columnCount {
		if given := d.cells[c] != "" || c == colMetadata && d.notes != nil; given && columns[c].kinds&d.kind == 0 {
			d.check(c, fmt.Errorf("a %s has none; leave it empty, or give the row another kind", d.kind))
		}
	}
	if tenant, _ := split(nameOf(entry)); d.Tenant != "" && tenant != d.Tenant && (d.TenantFrom == "" || d.Confined) {
		d.check(colTenant, fmt.Errorf("the row is for tenant %s, and this import is only for %s", tenant, d.Tenant))
	}
	if d.err == nil && d.kind == domainKind {
		d.certificate(entry)
	}
	if d.err == nil {
		d.entry, entry.UpdateFields = entry, d.paths
	} else if rec.lastLine > rec.line {
		d.err = fmt.Errorf("%w (the row runs to line %d)", d.err, rec.lastLine)
	}
	return d.row
}

func (d *decoder) check(c column, err error) {
	if err != nil && d.err == nil {
		d.err = fmt.Errorf("%s: %w", c, err)
	}
}

// cell parses a cell that is not empty, and adds the path of its field, if any, to those to update.
func cell[T any](d *decoder, c column, path string, parse func(string) (T, error)) (value T) {
	if d.cells[c] == "" {
		return value
	}
	value, err := parse(d.cells[c])
	d.check(c, err)
	if path != "" {
		d.paths = append(d.paths, path)
	}
	return value
}

func verbatim(text string) (string, error) { return text, nil }

// asJSON returns a parser that fills in m.
func asJSON[M proto.Message](m M, example string) func(string) (M, error) {
	return func(text string) (M, error) {
		if protojson.Unmarshal([]byte(text), m) != nil {
			return m, errors.New("give it as the API's JSON, such as " + example)
		}
		return m, nil
	}
}

// owner returns the row's tenant. A site's comes last, as the site may be a shared one.
func (d *decoder) owner(site siteRef) string {
	tenant := cmp.Or(cell(d, colTenant, "", parseTenant), d.Tenant, site.tenant)
	if tenant == "" {
		d.check(colTenant, errors.New("it is missing; give it in the row or with --tenant, or give the site as TENANT/SITE"))
	}
	return tenant
}

// metadata adds to what the resource has, key by key.
func (d *decoder) metadata(defaults map[string]string) map[string]string {
	notes := make(map[string]string)
	maps.Copy(notes, defaults)
	maps.Copy(notes, cell(d, colMetadata, "", d.parseNotes))
	maps.Copy(notes, d.notes)
	for _, key := range slices.Sorted(maps.Keys(notes)) {
		d.paths = append(d.paths, "metadata."+key)
	}
	return notes
}

func (d *decoder) tenant() *shinglev1.Tenant {
	d.label = d.owner(siteRef{})
	return &shinglev1.Tenant{
		Name:            tenantName(d.label),
		DisplayName:     cell(d, colDisplayName, "display_name", verbatim),
		Metadata:        d.metadata(nil),
		Suspended:       cell(d, colSuspended, "suspended", parseSwitch),
		SuspendedStatus: cell(d, colSuspendedStatus, "suspended_status", parseStatus),
		Quota:           cell(d, colQuota, "quota", asJSON(new(shinglev1.Quota), `{"domains":500}`)),
		UsageAlert:      cell(d, colUsageAlert, "usage_alert", asJSON(new(shinglev1.UsageAlert), `{"requests":1000000}`)),
	}
}

func (d *decoder) site() *shinglev1.Site {
	ref := cell(d, colSite, "", parseSite)
	switch tenant := d.owner(ref); {
	case ref.id == "":
		d.check(colSite, errors.New("it is missing"))
	case ref.tenant == "":
		ref.tenant = tenant
	case d.cells[colTenant] != "" && ref.tenant != tenant:
		d.check(colSite, errors.New("it names another tenant than the row does"))
	}
	if d.err == nil {
		d.label = ref.tenant + "/" + ref.id
	}
	if d.cells[colConfig] != "" && d.cells[colOrigin] != "" {
		d.check(colOrigin, errors.New("give either this or a config"))
	}
	return &shinglev1.Site{
		Name:                ref.name(),
		Config:              cmp.Or(cell(d, colConfig, "config", parseConfig), cell(d, colOrigin, "config.origins", parseOrigin)),
		Shared:              cell(d, colShared, "shared", parseSwitch),
		AllowedOriginRanges: cell(d, colAllowOrigins, "allowed_origin_ranges", parseRanges),
	}
}

func parseOrigin(url string) (*shinglev1.SiteConfig, error) {
	return oneOrigin(&shinglev1.Origin{Url: url}), nil
}

func oneOrigin(o *shinglev1.Origin) *shinglev1.SiteConfig {
	return &shinglev1.SiteConfig{Origins: map[string]*shinglev1.Origin{"default": o}}
}

// parseConfig reads the API's JSON, which is what an export has, or else a site file.
func parseConfig(text string) (*shinglev1.SiteConfig, error) {
	if config := new(shinglev1.SiteConfig); protojson.Unmarshal([]byte(text), config) == nil {
		return config, nil
	}
	config, err := sitefile.Parse([]byte(text))
	if err != nil {
		return nil, errors.New(textutil.Scrub(err.Error()))
	}
	return config, nil
}

// parseProof reads a proof as the API or the command line spells it.
func parseProof(text string) (shinglev1.Domain_Proof, error) {
	number := shinglev1.Domain_Proof_value[strings.ToUpper(strings.ReplaceAll(text, "-", "_"))]
	if number == 0 {
		return 0, errors.New("give a proof as an export has it, such as CNAME_RECORD, or leave it empty")
	}
	return shinglev1.Domain_Proof(number), nil
}

// parseRanges reads a list with commas or spaces in it, which may be JSON.
func parseRanges(text string) ([]string, error) {
	return strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune(`[], ;"`, r) }), nil
}

func (d *decoder) domain() *shinglev1.Domain {
	if d.cells[colDomain] == "" {
		d.check(colDomain, errors.New("it is missing"))
	}
	d.host = cell(d, colDomain, "", parseHostname)
	d.label = d.host.String()
	m := &shinglev1.Domain{
		Vouched:         d.Verified,
		Redirect:        d.redirect(),
		CertificateOnly: cell(d, colCertificateOnly, "certificate_only", parseSwitch),
		Shared:          cell(d, colShared, "shared", parseSwitch),
		HandOver:        cell(d, colHandOver, "hand_over", parseSwitch),
		Metadata:        d.metadata(d.Metadata),
	}
	if d.cells[colVerified] != "" {
		m.Vouched = cell(d, colVerified, "", parseSwitch)
	}
	if m.GetVouched() { // a "no" must not undo a proof that has come since the file was made
		d.paths = append(d.paths, "vouched")
	}
	if d.cells[colSite] == "" && m.GetRedirect() == nil && !m.GetCertificateOnly() {
		d.cells[colSite] = d.Site
	}
	site := cell(d, colSite, "site", parseSite)
	fallback, _ := parseSite(d.Site) // a redirect belongs with the rows around it
	if d.TenantFrom != "" && d.cells[colTenant] == "" {
		d.cells[colTenant] = d.tenantIn(m.GetMetadata())
	}
	tenant := d.owner(cmp.Or(site, fallback))
	if d.origin != nil {
		site = d.originSite(tenant)
	}
	if site.id != "" {
		m.Site = siteRef{cmp.Or(site.tenant, tenant), site.id}.name()
	}
	m.Name = tenantName(tenant) + "/domains/" + d.label
	return m
}

func (d *decoder) redirect() *shinglev1.DomainRedirect {
	if d.cells[colRedirect] == "" {
		if d.cells[colRedirectStatus]+d.cells[colRedirectHSTS] != "" {
			d.check(colRedirect, errors.New("it is missing, though the row has a redirect's status or HSTS"))
		}
		return nil
	}
	return &shinglev1.DomainRedirect{
		Hostname: cell(d, colRedirect, "redirect.hostname", parseHostname).String(),
		Status:   cell(d, colRedirectStatus, "redirect.status", parseStatus),
		Hsts:     cell(d, colRedirectHSTS, "redirect.hsts", asJSON(new(shinglev1.Hsts), `{"max_age":"86400s"}`)),
	}
}

func tenantName(id string) string { return "tenants/" + id }

func (s siteRef) name() string { return tenantName(s.tenant) + "/sites/" + s.id }

// split returns the ids in a full name. The second is empty for a tenant.
func split(name string) (tenant, id string) {
	tenant, rest, _ := strings.Cut(strings.TrimPrefix(name, "tenants/"), "/")
	_, id, _ = strings.Cut(rest, "/")
	return tenant, id
}

// nameOf returns the full name of what e describes.
func nameOf(e *shinglev1.Entry) string {
	return cmp.Or(e.GetDomain().GetName(), e.GetSite().GetName(), e.GetTenant().GetName(), e.GetRedirects().GetResource())
}
