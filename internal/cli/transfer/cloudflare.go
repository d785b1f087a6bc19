package transfer

import (
	"fmt"
	"strings"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/cli/cloudflare"
)

// Cloudflare returns a row for each name that the custom hostnames of list stand for.
func Cloudflare(list *cloudflare.List) *Source {
	return &Source{records: func(yield func(record, error) bool) {
		for _, remark := range list.Remarks() {
			if !yield(record{file: remark.File, line: remark.Line, remark: remark.Text}, nil) {
				return
			}
		}
		// Wildcards go first, so that the names beneath them borrow their certificates and order none.
		for _, wildcards := range []bool{true, false} {
			for _, h := range list.Hostnames {
				for _, name := range h.Names() {
					if strings.HasPrefix(name, "*.") == wildcards && !yield(cloudflareRecord(h, name), nil) {
						return
					}
				}
			}
		}
	}}
}

// cloudflareRecord returns the row for one of h's names.
func cloudflareRecord(h *cloudflare.Hostname, name string) record {
	rec := record{file: h.File, line: h.Line, err: h.Err, cells: cells{colDomain: name, colMetadata: h.Metadata}}
	switch h.Status.Standing() {
	case cloudflare.Gone:
		rec.remark = fmt.Sprintf("left out, as its status at Cloudflare is %.40q", h.Status)
		return rec
	case cloudflare.Unproved:
		rec.cells[colVerified] = "no"
		rec.caveats = append(rec.caveats, fmt.Sprintf("not vouched for, as its status at Cloudflare is %.40q", h.Status))
	case cloudflare.Live:
	}
	if h.Origin != "" {
		rec.origin = &shinglev1.Origin{Url: "https://" + h.Origin}
		if sni := h.ServerName(name); sni != h.Origin {
			rec.origin.Tls = &shinglev1.OriginTls{ServerName: sni}
		}
	} else if h.SNI != "" {
		rec.caveats = append(rec.caveats, "its custom_origin_sni is left out, as it has no custom_origin_server")
	}
	if h.Settings != "" {
		rec.caveats = append(rec.caveats, "these TLS settings are left out, as Shingle has none for a single name: "+h.Settings)
	}
	if h.Uploaded {
		rec.caveats = append(rec.caveats, "it has an uploaded certificate, which Cloudflare's pages do not hold; it gets a managed one, unless --certs has it")
	}
	return rec
}
