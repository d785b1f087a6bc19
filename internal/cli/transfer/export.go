package transfer

import (
	"context"
	"io"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/cli/sheet"
)

const exportPage = 1000

// ExportOptions say what is exported, and how.
type ExportOptions struct {
	// Parent is a tenant's full name, or "tenants/-" for all.
	Parent      string
	JSONLines   bool // and not CSV
	PrivateKeys bool
}

// Exported counts what an export has written, and the records that the API could not read.
type Exported struct {
	Tenants     int `json:"tenants"`
	Sites       int `json:"sites"`
	Domains     int `json:"domains"`
	PrivateKeys int `json:"private_keys"`
	Failed      int `json:"failed"`
}

// Export writes to w what [Import] reads. A record that cannot be read is told to the observer,
// and is no error.
func Export(ctx context.Context, api shinglev1.TransferServiceClient, w io.Writer, o ExportOptions, observer Observer) (n Exported, _ error) {
	width := colCert
	if o.PrivateKeys {
		width = colOrigin
	}
	var text []byte
	if !o.JSONLines {
		var headings []string
		for c := range width {
			headings = append(headings, c.String())
		}
		text = sheet.AppendRow(text, headings) // written only if the API answers
	}
	req := &shinglev1.ExportEntriesRequest{Parent: o.Parent, PageSize: exportPage, IncludePrivateKeys: o.PrivateKeys}
	for more := true; more; more = req.GetPageToken() != "" {
		page, err := api.ExportEntries(ctx, req)
		if err != nil {
			return n, err
		}
		for _, e := range page.GetEntries() {
			row, err := encode(e)
			if err != nil {
				return n, err
			}
			n.add(e)
			if o.JSONLines {
				text = appendJSON(text, row[:width])
			} else {
				text = appendCSV(text, row[:width])
			}
		}
		if _, err := w.Write(text); err != nil {
			return n, err
		}
		for _, f := range page.GetFailures() {
			n.Failed++
			observer.Problem(Problem{Failed: true, Reason: f.GetReason(), Message: f.GetMessage()})
		}
		observer.Progress(n.Tenants+n.Sites+n.Domains, 0)
		text, req.PageToken = text[:0], page.GetNextPageToken()
	}
	return n, nil
}

func (n *Exported) add(e *shinglev1.Entry) {
	switch {
	case e.GetTenant() != nil:
		n.Tenants++
	case e.GetSite() != nil:
		n.Sites++
	case e.GetDomain() != nil:
		n.Domains++
	}
	if e.GetDomain().GetCertificateUpload() != nil {
		n.PrivateKeys++
	}
}
