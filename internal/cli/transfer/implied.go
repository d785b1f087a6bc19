package transfer

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"regexp"
	"strings"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/cli/sheet"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/util/textutil"
)

// externalID is the key of a tenant's metadata that has the id which its own was made from.
const externalID = "external_id"

var notInID = regexp.MustCompile(`[^a-z0-9]+`)

// idFor returns an id of another system's as one of Shingle's. One that is valid stays as it
// is. Any other ends in a hash, so that cus_Ab and cus_aB stay apart. Platforms compute this
// too, by the manual, so it can never change.
func idFor(foreign string) string {
	if model.ValidID(foreign) {
		return foreign
	}
	const maxStem = 50
	stem := strings.Trim(textutil.Cut(notInID.ReplaceAllString(strings.ToLower(foreign), "-"), maxStem), "-")
	sum := sha256.Sum256([]byte(foreign))
	return strings.TrimPrefix(fmt.Sprintf("%s-%x", stem, sum[:6]), "-")
}

// tenantIn returns the tenant that a domain's metadata names.
func (d *decoder) tenantIn(notes map[string]string) string {
	foreign := sheet.Trim(cmp.Or(noteAt(notes, d.TenantFrom), notes[strings.ToLower(d.TenantFrom)])) // as a heading metadata.KEY has it
	switch {
	case foreign == "" && d.Tenant != "":
		return d.Tenant
	case foreign == "":
		d.check(colTenant, fmt.Errorf("its metadata has no %s; to give such domains one tenant, add --tenant", d.TenantFrom))
		return ""
	case strings.ContainsAny(foreign[:1], "[{"):
		d.check(colTenant, fmt.Errorf("the %[1]s of its metadata is a list or an object; give --tenant-from the path to one value, such as %[1]s.id", d.TenantFrom))
		return ""
	}
	return d.adopt(foreign)
}

// adopt returns the id of the tenant that another system calls foreign.
func (d *decoder) adopt(foreign string) string {
	id := idFor(foreign)
	if id != foreign && d.CreateTenants {
		tenant := &shinglev1.Tenant{Name: tenantName(id), DisplayName: foreign, Metadata: map[string]string{externalID: foreign}}
		d.imply(tenantKind, id, &shinglev1.Entry{Resource: &shinglev1.Entry_Tenant{Tenant: tenant}})
	}
	return id
}

// originSite returns the tenant's site for the row's origin, which all its domains with that origin share.
func (d *decoder) originSite(tenant string) siteRef {
	_, host, _ := strings.Cut(d.origin.GetUrl(), "://")
	ref := siteRef{tenant, idFor(strings.TrimSpace(host + " " + d.origin.GetTls().GetServerName()))}
	site := &shinglev1.Site{Name: ref.name(), Config: oneOrigin(d.origin)}
	d.imply(siteKind, tenant+"/"+ref.id, &shinglev1.Entry{Resource: &shinglev1.Entry_Site{Site: site}},
		"this site for a custom origin starts with none of the routes, headers and policies of --site, and the origin's DNS record must not be proxied by Cloudflare")
	return ref
}

// imply puts an entry before the row. It only creates, so a later run undoes no edit of what it made.
func (d *decoder) imply(k kind, label string, e *shinglev1.Entry, warnings ...string) {
	e.UpdateFields = []string{"name"}
	d.implied = append(d.implied, row{file: d.file, line: d.line, kind: k, label: label, entry: e, warnings: warnings})
}
