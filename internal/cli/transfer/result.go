package transfer

import (
	"strings"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/util/textutil"
)

// maxPending bounds [Result.Pending].
const maxPending = 10_000

// An Observer follows an import. It is called in the order of the rows, on the goroutine of [Import].
type Observer interface {
	Problem(Problem)
	// Progress tells how many rows are done, and about how many bytes of the file.
	Progress(rows int, bytes int64)
}

// A Problem is a row that failed, or a warning.
type Problem struct {
	// File is set if the import may have several.
	File string `json:"file,omitempty"`
	// Line is where the row starts, or 0 if it is not from a file.
	Line int `json:"line"`
	// Name is the hostname, tenant or site, if it could be read.
	Name   string `json:"name"`
	Failed bool   `json:"failed"`
	// Reason is the API's, or INVALID_ROW for a row that was not sent. A warning has none.
	Reason  string `json:"reason"`
	Message string `json:"message"`
}

// A Tally counts the rows of one kind that did not fail.
type Tally struct {
	Created   int `json:"created"`
	Updated   int `json:"updated"`
	Unchanged int `json:"unchanged"`
}

// Total returns all of them.
func (t Tally) Total() int { return t.Created + t.Updated + t.Unchanged }

// A Result is what an import has done.
type Result struct {
	Rows int `json:"rows"`
	// Tenants includes those that were created for another row.
	Tenants Tally `json:"tenants"`
	Sites   Tally `json:"sites"`
	// Rules are the rows of redirects and of the deployment.
	Rules   Tally `json:"rules"`
	Domains Tally `json:"domains"`
	// Certificates is how many of Domains came with one.
	Certificates int `json:"certificates"`
	// Unvouched is how many domains were created without being vouched for.
	Unvouched int `json:"unvouched"`
	Failed    int `json:"failed"`
	Warnings  int `json:"warnings"`

	// ChangeTokens name the last writes. Once they are in effect, all are.
	ChangeTokens []string `json:"-"`
	// Pending has the full names of the latest domains that may lack proof or a certificate.
	Pending []string `json:"-"`
}

// count adds a batch that is done to the result.
func (im *importer) count(b *batch) error {
	if b.err != nil {
		return b.err
	}
	res, results := &im.result, b.results
	for _, r := range b.rows {
		if r.entry != nil || r.err != nil {
			res.Rows++
		}
		if r.err != nil {
			im.fail(r, "INVALID_ROW", r.err.Error())
			continue
		}
		var result *shinglev1.EntryResult
		if r.entry != nil {
			result, results = results[0], results[1:]
			if f := result.GetFailure(); f != nil {
				im.fail(r, f.GetReason(), im.explain(f))
				continue
			}
			res.add(r, result)
		}
		for _, warning := range append(r.warnings, result.GetWarning()) {
			if warning != "" {
				res.Warnings++
				im.observer.Problem(Problem{File: r.file, Line: r.line, Name: r.label, Message: warning})
			}
		}
	}
	if b.token != "" { // a batch can overtake only those that were in flight with it
		res.ChangeTokens = last(append(res.ChangeTokens, b.token), inFlight)
	}
	res.Pending = last(res.Pending, maxPending)
	im.observer.Progress(res.Rows, b.read)
	if b.readErr != nil {
		return &ReadError{b.readErr}
	}
	return nil
}

func last(list []string, n int) []string { return list[max(len(list)-n, 0):] }

func (im *importer) fail(r row, reason, message string) {
	im.result.Failed++
	im.observer.Problem(Problem{File: r.file, Line: r.line, Name: r.label, Failed: true, Reason: reason, Message: message})
}

func (res *Result) add(r row, result *shinglev1.EntryResult) {
	tally := &res.Domains
	switch r.kind {
	case tenantKind:
		tally = &res.Tenants
	case siteKind:
		tally = &res.Sites
	case redirectsKind, deploymentKind:
		tally = &res.Rules
	}
	switch result.GetOutcome() {
	case shinglev1.EntryResult_CREATED:
		tally.Created++
	case shinglev1.EntryResult_UNCHANGED:
		tally.Unchanged++
	default:
		tally.Updated++
	}
	if result.GetTenantCreated() {
		res.Tenants.Created++
	}

	d := r.entry.GetDomain()
	if d == nil {
		return
	}
	if d.GetCertificateUpload() != nil {
		res.Certificates++
	}
	if !d.GetVouched() && result.GetOutcome() == shinglev1.EntryResult_CREATED {
		res.Unvouched++
	}
	if !d.GetVouched() || d.GetCertificateUpload() == nil || result.GetWarning() != "" {
		res.Pending = append(res.Pending, d.GetName())
	}
}

// explain puts a failure in terms of columns and flags.
func (im *importer) explain(f *shinglev1.EntryFailure) string {
	message := inColumns.Replace(textutil.Scrub(f.GetMessage()))
	if strings.HasPrefix(message, "there is no tenant") && !im.CreateTenants && !im.Confined {
		message += "; create it, or give --create-tenants"
	}
	if f.GetReason() == "NO_SUCH_SITE" && im.TenantFrom != "" {
		message += "; a site that serves several tenants must be shared, by `shingle site put --shared`"
	}
	return message
}

// inColumns names the API's fields as a file does.
var inColumns = strings.NewReplacer(
	`give one as "tenants/TENANT/sites/SITE"`, "give one in the row or with --site",
	"domain.certificate_upload.certificate_pem:", "cert:", "domain.certificate_upload.private_key_pem:", "key:", "domain.certificate_upload:", "cert:",
	"domain.redirect.hostname:", "redirect:", "domain.redirect.status:", "redirect_status:", "domain.vouched:", "verified:",
	"domain.name:", "domain:", "domain.site:", "site:", "domain.redirect:", "redirect:", "domain.metadata", "metadata",
	"site.config", "config", "site.allowed_origin_ranges", "allow_origins",
)
