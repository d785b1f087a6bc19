package transfer

import shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"

// A kind is what a row describes. Kinds can be joined into a set.
type kind int

const (
	tenantKind kind = 1 << iota
	siteKind
	domainKind
	redirectsKind
	deploymentKind
)

func (k kind) String() string {
	return map[kind]string{tenantKind: "tenant", siteKind: "site", domainKind: "domain", redirectsKind: "redirects", deploymentKind: "deployment"}[k]
}

// A column is a heading in CSV, and a key in JSON Lines. An export has them in this order.
type column int

const (
	colDomain column = iota
	colTenant
	colSite
	colKind
	colVerified
	colMetadata
	colRedirect
	colRedirectStatus
	colRedirectHSTS
	colCertificateOnly
	colShared
	colHandOver
	colDisplayName
	colSuspended
	colSuspendedStatus
	colQuota
	colUsageAlert
	colConfig
	colAllowOrigins
	colProof
	colDNSLabel
	colDelegationUID
	colPlatformPolicy
	colTenantPolicy
	colRedirects
	colCert // this and those after it are exported only with keys
	colKey
	colACMEDirectory
	colACMEAccount
	colOrigin // never exported
	columnCount
)

func (c column) String() string { return columns[c].name }

// A form is how a cell's text is written as JSON.
type form int

const (
	textForm   form = iota
	switchForm      // yes or no, as true or false
	jsonForm        // as it is
)

const resourceKinds = tenantKind | siteKind | domainKind

var columns = [columnCount]struct {
	name    string
	kinds   kind
	form    form
	aliases []string
}{
	colDomain:          {"domain", domainKind | redirectsKind, textForm, []string{"domains", "domain_name", "hostname", "hostnames", "host", "fqdn", "url", "name", "custom_domain", "custom_hostname"}},
	colTenant:          {"tenant", resourceKinds | redirectsKind, textForm, []string{"tenant_id"}},
	colSite:            {"site", siteKind | domainKind | redirectsKind, textForm, []string{"site_id"}},
	colKind:            {"kind", resourceKinds | redirectsKind | deploymentKind, textForm, nil},
	colVerified:        {"verified", domainKind, switchForm, []string{"vouched"}},
	colMetadata:        {"metadata", tenantKind | domainKind, jsonForm, nil},
	colRedirect:        {"redirect", domainKind, textForm, []string{"redirect_to"}},
	colRedirectStatus:  {"redirect_status", domainKind, jsonForm, nil},
	colRedirectHSTS:    {"redirect_hsts", domainKind, jsonForm, nil},
	colCertificateOnly: {"certificate_only", domainKind, switchForm, nil},
	colShared:          {"shared", siteKind | domainKind, switchForm, nil},
	colHandOver:        {"hand_over", domainKind, switchForm, nil},
	colDisplayName:     {"display_name", tenantKind, textForm, nil},
	colSuspended:       {"suspended", tenantKind, switchForm, nil},
	colSuspendedStatus: {"suspended_status", tenantKind, jsonForm, nil},
	colQuota:           {"quota", tenantKind, jsonForm, nil},
	colUsageAlert:      {"usage_alert", tenantKind, jsonForm, nil},
	colConfig:          {"config", siteKind, jsonForm, nil},
	colAllowOrigins:    {"allow_origins", siteKind, textForm, nil},
	colProof:           {"proof", domainKind, textForm, nil},
	colDNSLabel:        {"dns_label", tenantKind, textForm, nil},
	colDelegationUID:   {"delegation_uid", tenantKind, textForm, nil},
	colPlatformPolicy:  {"platform_policy", resourceKinds | deploymentKind, jsonForm, nil},
	colTenantPolicy:    {"tenant_policy", resourceKinds, jsonForm, nil},
	colRedirects:       {"redirects", redirectsKind, jsonForm, nil},
	colCert:            {"cert", domainKind, textForm, []string{"certificate", "cert_file", "certificate_file", "cert_path", "cert_pem", "certificate_pem"}},
	colKey:             {"key", domainKind, textForm, []string{"private_key", "key_file", "private_key_file", "key_path", "key_pem", "private_key_pem"}},
	colACMEDirectory:   {"acme_directory", domainKind, textForm, nil},
	colACMEAccount:     {"acme_account", domainKind, textForm, nil},
	colOrigin:          {"origin", siteKind, textForm, nil},
}

// cells are the text of one row. An empty one says nothing.
type cells [columnCount]string

// A record is a row as a file has it, or a remark about the file.
type record struct {
	file           string // set if the source has several
	line, lastLine int    // 0 if it is not from a file

	cells  cells
	notes  map[string]string // from the columns metadata.KEY
	origin *shinglev1.Origin // if set, a domain gets a site with just this origin

	err     error    // why the row cannot be read
	remark  string   // if set, the record is no row, though its cells may name a domain
	caveats []string // what of the row does not come in as it was
}
