package console

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/shingle-proxy/shingle/internal/cli/cloudflare"
	"github.com/shingle-proxy/shingle/internal/cli/transfer"
)

const (
	// importTime is within the time that the API's server allows for a response.
	importTime = 5 * time.Minute
	// maxProblems is how many rows' problems a page shows.
	maxProblems = 200
)

// A report is what an import has done, or would do.
type report struct {
	transfer.Result
	Problems []transfer.Problem
	// Checked is a digest of the file and the options of a dry run. Only those can then be imported.
	Checked string
	// Stopped says why the rest of the rows were not done.
	Stopped string
}

func (r *report) Problem(p transfer.Problem) {
	if len(r.Problems) < maxProblems {
		r.Problems = append(r.Problems, p)
	}
}

func (*report) Progress(int, int64) {}

func importPage(v *visit) error { return v.showImport(nil) }

func (v *visit) showImport(r *report) error {
	v.Title = "Import"
	return v.render("import", r)
}

func checkImport(v *visit) error { return v.importFile(true) }

func runImport(v *visit) error { return v.importFile(false) }

func (v *visit) importFile(dryRun bool) error {
	file, name, err := v.file("file")
	if err != nil {
		return err
	}
	o := transfer.Options{
		Tenant: cmp.Or(v.Form.Get("tenant"), short(v.User.GetTenant())), Site: v.Form.Get("site"), Confined: !v.User.IsPlatform(),
		Verified: v.Form.checked("verified"), CreateTenants: v.Form.checked("create_tenants"),
	}
	if err := o.Check(); err != nil {
		return refuse("options", "%v", err)
	}
	source, asked := transfer.File(bytes.NewReader(file)), digestOf(fmt.Appendf(file[:len(file):len(file)], "%+v %s", o, v.Form.Get("cloudflare")))
	if v.Form.checked("cloudflare") {
		var pages cloudflare.List
		if err := pages.Read(name, bytes.NewReader(file)); err != nil {
			return refuse("file", "%v", err)
		}
		source = transfer.Cloudflare(&pages)
	}
	r := new(report)
	if o.DryRun = dryRun || v.Form.Get("checked") != asked; o.DryRun {
		r.Checked = asked
	}
	ctx, cancel := context.WithTimeout(v.ctx, importTime)
	defer cancel()
	r.Result, err = transfer.Import(ctx, v.api, source, o, r)
	if unreadable, ok := errors.AsType[*transfer.ReadError](err); ok {
		r.Stopped = unreadable.Error()
	} else if ctx.Err() != nil {
		r.Stopped = "it has taken too long"
	} else if err != nil {
		r.Stopped = failureOf(err).Message
	}
	return v.showImport(r)
}
