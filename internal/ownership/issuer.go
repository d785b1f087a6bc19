package ownership

import (
	"context"
	"slices"

	"google.golang.org/protobuf/proto"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/ownership/dnscheck"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/domaindb"
	"github.com/shingle-proxy/shingle/store/issuingdb"
)

// wakeIssuer has the issuer, which was held up by a problem, look at c's records again. If a
// check has just found that problem mended, it is taken down meanwhile.
func (v *Verifier) wakeIssuer(ctx context.Context, c claim, held *shinglev1.Problem, found []*shinglev1.Problem) error {
	mended := v.mended(ctx, c, held, found)
	return v.update(ctx, func(tx *store.Tx) error {
		status, err := domaindb.Status(tx, c.Domain)
		if err == nil && mended && proto.Equal(status.GetIssuer(), held) {
			err = domaindb.SetIssuerProblem(tx, c.Domain, nil)
		}
		if err != nil {
			return err
		}
		return issuingdb.RetryOrderNow(tx, c.Domain)
	})
}

// mended reports whether held is a problem of DNS that a check, given what it found, no longer sees.
func (v *Verifier) mended(ctx context.Context, c claim, held *shinglev1.Problem, found []*shinglev1.Problem) bool {
	stands := func(p *shinglev1.Problem) bool { return dnscheck.Unknown(p) || SameFault(p, held) }
	switch {
	case !model.IsDNSProblem(held.GetCode()), slices.ContainsFunc(found, stands):
		return false
	case held.GetCode() != shinglev1.Problem_CAA_FORBIDS || v.CAs == nil:
		return true
	}
	// The check asked whether CAA allows any method, and the issuer needs one that it can use.
	allows := func(method string) bool {
		cas := v.CAs()
		for i := range cas {
			cas[i].Method = method
		}
		return v.DNS.CAA(ctx, c.name, cas...) == nil
	}
	return !c.name.IsWildcard() && allows("http-01") || allows("dns-01") && v.DNS.Delegated(ctx, c.name, c.tenants[c.GetTenant()].Delegate()) == nil
}
