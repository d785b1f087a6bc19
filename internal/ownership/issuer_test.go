package ownership

import (
	"testing"

	pb "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/internal/ownership/dnscheck"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/domaindb"
)

func TestACheckTakesDownTheIssuersProblemOnceItIsMended(t *testing.T) {
	r := newRig(t)
	r.CAs = func() []dnscheck.CA { return []dnscheck.CA{{Identities: []string{"ca.test"}}} }
	r.hold("acme", shop, pb.Domain_VOUCHED)
	d, _ := r.domain("acme", shop)
	for _, tt := range []struct {
		held    pb.Problem_Code
		records []string
		stays   bool
	}{
		{pb.Problem_RECORD_MISSING, nil, true},
		{pb.Problem_RECORD_MISSING, []string{"A 127.0.0.1"}, false},
		{pb.Problem_RECORD_MISSING, []string{"A 127.0.0.2"}, false}, // the check's own problem takes its place
		{pb.Problem_CAA_FORBIDS, []string{"A 127.0.0.1", `CAA 0 issue "ca.test"`}, false},
		{pb.Problem_CAA_FORBIDS, []string{"A 127.0.0.1", `CAA 0 issue "ca.test; validationmethods=dns-01"`}, true},
		{pb.Problem_CA_REFUSED, []string{"A 127.0.0.1"}, true},
	} {
		r.store.Write(t, func(tx *store.Tx) error { return domaindb.SetIssuerProblem(tx, d, &pb.Problem{Code: tt.held}) })
		r.dns.Set(shop, tt.records...)
		r.must(r.Check(t.Context(), "acme", hostname.MustParse(shop)))
		r.view(func(tx *store.Tx) error {
			status, err := domaindb.Status(tx, d)
			if stays := status.GetIssuer() != nil; stays != tt.stays {
				t.Errorf("with %q, %v stays: %t", tt.records, tt.held, stays)
			}
			return err
		})
	}
}
