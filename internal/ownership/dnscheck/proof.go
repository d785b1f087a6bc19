package dnscheck

import (
	"context"
	"crypto/sha256"
	"encoding/base32"
	"encoding/binary"
	"slices"
	"strings"

	"github.com/miekg/dns"
	"golang.org/x/net/publicsuffix"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
)

const (
	txtLabel  = "_shingle."
	txtPrefix = "shingle-tenant="
	// MaxTarget is the longest CNAME target that has room for a token beneath it.
	MaxTarget = 228
	// maxAncestors bounds the questions that a name of very many labels can cause.
	maxAncestors = 7
)

// A Token stands for one tenant of one store in DNS. It is no secret: only whoever keeps
// a name's DNS can put it there.
type Token string

// NewToken returns a tenant's token. Customers have these in their DNS, so how it is made
// can never change.
func NewToken(storeUID, tenantUID uint64) Token {
	sum := sha256.Sum256(binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64([]byte("shingle tenant"), storeUID), tenantUID))
	return Token(strings.ToLower(base32.StdEncoding.EncodeToString(sum[:15])))
}

// TXT returns the name and value of the record that proves name.
func (t Token) TXT(name hostname.Name) (at, value string) {
	return txtLabel + base(name), txtPrefix + string(t)
}

// Target returns the tenant's own CNAME target beneath one of the edge's.
func (t Token) Target(edge hostname.Name) string { return string(t) + "." + edge.String() }

func (c *Checker) isTarget(t Token, value string) bool {
	return slices.ContainsFunc(c.Targets(), func(edge hostname.Name) bool { return value == t.Target(edge) })
}

func (t Token) isTXT(value string) bool { return strings.TrimSpace(value) == txtPrefix+string(t) }

// resemblesTXT reports whether value was meant as a proof. Any other may be a wildcard's,
// and not for a tenant to read.
func (t Token) resemblesTXT(value string) bool {
	value = strings.ToLower(value)
	return strings.Contains(value, txtPrefix) || strings.Contains(value, string(t))
}

// IsApex reports whether name is one that is registered, and so cannot be a CNAME.
func IsApex(name hostname.Name) bool { return !name.IsWildcard() && len(provers(name)) == 1 }

// provers returns the names whose TXT record proves name, nearest first: itself, and those
// above it that are beneath any public suffix, private ones too.
func provers(name hostname.Name) []string {
	names := []string{base(name)}
	suffix, _ := publicsuffix.PublicSuffix(names[0])
	for _, at, _ := strings.Cut(names[0], "."); len(at) > len(suffix); _, at, _ = strings.Cut(at, ".") {
		names = append(names, at)
	}
	return slices.Delete(names, 1, max(1, len(names)-maxAncestors))
}

// Proof returns what shows that name is the tenant's of one of the tokens, or else why
// nothing does. That is PROOF_MISSING or PROOF_WRONG only if every question was answered.
func (c *Checker) Proof(ctx context.Context, name hostname.Name, tokens ...Token) (shinglev1.Domain_Proof, *shinglev1.Problem) {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	var (
		unknown *shinglev1.Problem
		wrong   []dns.RR
		alias   answer
	)
	ask := c.afresh(ctx)
	hasToken := func(rr dns.RR, is func(Token, string) bool) bool {
		return slices.ContainsFunc(tokens, func(t Token) bool { return is(t, value(rr)) })
	}
	// Only the first alias counts, and none for TXT: whoever keeps the name that an
	// alias leads to does not thereby own this one.
	if !name.IsWildcard() && len(c.Targets()) > 0 {
		alias, unknown = ask(name.String(), dns.TypeCNAME)
		for _, rr := range alias.records {
			if hasToken(rr, c.isTarget) {
				return shinglev1.Domain_CNAME_RECORD, nil
			}
			if c.hasTarget(value(rr)) {
				wrong = append(wrong, rr)
			}
		}
	}
	for i, at := range provers(name) {
		a, p := ask(txtLabel+at, dns.TypeTXT)
		if unknown == nil {
			unknown = p
		}
		for _, rr := range a.records {
			switch {
			case len(a.aliases) > 0:
			case hasToken(rr, Token.isTXT):
				return shinglev1.Domain_TXT_RECORD, nil
			case i == 0 && hasToken(rr, Token.resemblesTXT):
				wrong = append(wrong, rr)
			}
		}
	}
	const none = shinglev1.Domain_PROOF_UNSPECIFIED
	switch {
	case unknown != nil:
		return none, unknown
	case len(wrong) > 0:
		return none, problem(shinglev1.Problem_PROOF_WRONG, wrong, "%s has a record like a proof, but not with this tenant's value; set one that is expected", name)
	}
	p := problem(shinglev1.Problem_PROOF_MISSING, nil, "nothing in DNS shows that %s is this tenant's; set a record that is expected", name)
	isTarget := func(value string) bool {
		return slices.ContainsFunc(tokens, func(t Token) bool { return c.isTarget(t, value) })
	}
	switch {
	case blameTarget(p, alias.records, isTarget):
	case !name.IsWildcard() && c.blameName(ctx, p, name, name.String(), dns.TypeCNAME, func(rr dns.RR) bool { return isTarget(value(rr)) }):
	default:
		c.blameName(ctx, p, name, txtLabel+base(name), dns.TypeTXT, func(rr dns.RR) bool { return hasToken(rr, Token.isTXT) })
	}
	return none, p
}
