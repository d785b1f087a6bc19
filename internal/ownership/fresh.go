package ownership

import (
	"context"
	"fmt"

	"github.com/cespare/xxhash/v2"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/internal/ownership/dnscheck"
)

// DNS does not say how old a record is, and owners forget those that they no longer use. So a
// claim takes visitors from another tenant only by a record that must have been meant to.

// requireFresh returns a problem unless the proof of c is enough to take the visitors of rival,
// which is the holder of its name or the wildcard above.
func (v *Verifier) requireFresh(ctx context.Context, c claim, proof shinglev1.Domain_Proof, rival *model.Domain) *shinglev1.Problem {
	// A name has one CNAME, so a claim's has replaced the one that proved the holder.
	replaced := proof == shinglev1.Domain_CNAME_RECORD && rival.GetProof() == proof
	if replaced || rival == c.wildcard {
		own, p := v.ownRecord(ctx, c, proof)
		if own || p != nil {
			return p
		}
	}
	token := takeoverToken(c.Domain, rival)
	_, p := v.DNS.Proof(ctx, c.name, token)
	if p == nil || dnscheck.Unknown(p) {
		return p
	}
	txt := &shinglev1.DnsRecord{Type: "TXT", Purpose: shinglev1.DnsRecord_OWNERSHIP}
	txt.Name, txt.Value = token.TXT(c.name)
	return &shinglev1.Problem{
		Code: shinglev1.Problem_FRESH_PROOF_REQUIRED, Actor: shinglev1.Problem_TENANT, Expected: []*shinglev1.DnsRecord{txt},
		Message: fmt.Sprintf("%s is served by another tenant, and this tenant's record may be an old one; to take the name over, also set the record that is expected", c.name),
	}
}

// ownRecord reports whether proof comes from a record at the very name of c. A TXT record
// above it, or a wildcard's CNAME, gives any name beside it the same.
func (v *Verifier) ownRecord(ctx context.Context, c claim, proof shinglev1.Domain_Proof) (bool, *shinglev1.Problem) {
	wildcard, _ := c.name.Wildcard()
	sibling, ok := sampleOf(wildcard)
	if !ok {
		return false, nil
	}
	shared, p := v.DNS.Proof(ctx, sibling, c.token(c.Domain))
	if dnscheck.Unknown(p) {
		return false, p
	}
	return shared != proof, nil
}

// sampleOf returns a name beneath wildcard that has no records of its own, if one fits.
func sampleOf(wildcard hostname.Name) (hostname.Name, bool) {
	if wildcard.IsZero() {
		return wildcard, false
	}
	name, err := hostname.Parse("shingle-check" + wildcard.String()[len("*"):])
	return name, err == nil
}

// takeoverToken returns what lets d, a pending claim, take a name from rival once. It is
// another after d has lost the name again.
func takeoverToken(d, rival *model.Domain) dnscheck.Token {
	contest := fmt.Sprint(d.GetMeta().GetUid(), d.GetLapseUnixMilli(), rival.GetMeta().GetUid())
	return dnscheck.Token(fmt.Sprintf("takeover-%016x", xxhash.Sum64String(contest)))
}
