package ownership

import (
	"testing"

	pb "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/domaindb"
)

func TestAnOpenPageWakesTheIssuerOnlyOnceARecordIsMended(t *testing.T) {
	r := newRig(t)
	r.hold("acme", shop, pb.Domain_VOUCHED)
	d, _ := r.domain("acme", shop)
	// An issuer that is woken has its problem taken down, if DNS no longer shows that.
	woken := func(held pb.Problem_Code) (woken bool) {
		r.store.Write(t, func(tx *store.Tx) error { return domaindb.SetIssuerProblem(tx, d, &pb.Problem{Code: held}) })
		r.must(r.Watch(t.Context(), "acme", hostname.MustParse(shop)))
		r.view(func(tx *store.Tx) error {
			status, err := domaindb.Status(tx, d)
			woken = status.GetIssuer() == nil
			return err
		})
		return woken
	}
	if woken(pb.Problem_STRAY_AAAA) {
		t.Error("the issuer was woken while the name had no record")
	}
	r.dns.Set(shop, "A 127.0.0.1")
	if !woken(pb.Problem_RECORD_MISSING) {
		t.Error("the issuer was not woken by the record")
	}
	if woken(pb.Problem_RECORD_MISSING) {
		t.Error("the issuer was woken again, with no news")
	}
}
