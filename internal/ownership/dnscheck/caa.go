package dnscheck

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/miekg/dns"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
)

const criticalFlag = 1 << 7

// knownTags are those that a CA understands, and so may find marked as critical.
var knownTags = []string{"issue", "issuewild", "iodef", "contactemail", "contactphone", "issuemail", "issuevmc"}

// A CA is who would issue a certificate, and how.
type CA struct {
	// Identities are its names in CAA records, such as "letsencrypt.org". An ACME
	// directory has them as caaIdentities.
	Identities []string
	// Account is the URL of the account that would order, and Method is "http-01" or
	// "dns-01". One that is empty is not yet known, and meets any condition.
	Account, Method string
}

// CAA checks that one of cas may issue for name, by RFC 8659 and RFC 8657. If one has no
// identities that cannot be told, and it asks nothing.
func (c *Checker) CAA(ctx context.Context, name hostname.Name, cas ...CA) *shinglev1.Problem {
	if len(cas) == 0 || slices.ContainsFunc(cas, func(ca CA) bool { return len(ca.Identities) == 0 }) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	for at := base(name); at != ""; _, at, _ = strings.Cut(at, ".") {
		switch a, p := c.ask(ctx, at, dns.TypeCAA); {
		case p != nil:
			return p
		case len(a.records) > 0:
			return judgeCAA(cas, a, at, name.IsWildcard())
		}
	}
	return nil
}

// judgeCAA applies the closest set of records, which was found at a name.
func judgeCAA(cas []CA, a answer, at string, wildcard bool) *shinglev1.Problem {
	values := make(map[string][]string)
	for _, rr := range a.records {
		caa, ok := rr.(*dns.CAA)
		if !ok {
			continue
		}
		tag := strings.ToLower(caa.Tag)
		if caa.Flag&criticalFlag != 0 && !slices.Contains(knownTags, tag) {
			return problem(shinglev1.Problem_CAA_FORBIDS, []dns.RR{rr},
				"a CAA record of %s is marked critical and has a tag that CAs do not know, so none may issue; remove it", at)
		}
		values[tag] = append(values[tag], caa.Value)
	}
	tag := "issue"
	if wildcard && len(values["issuewild"]) > 0 {
		tag = "issuewild"
	}
	if len(values[tag]) == 0 {
		return nil
	}
	var identities []string
	var how string
	for _, ca := range cas {
		if slices.ContainsFunc(values[tag], ca.allowedBy) {
			return nil
		}
		identities = append(identities, clean(ca.Identities[0]))
		if slices.ContainsFunc(values[tag], CA{Identities: ca.Identities}.allowedBy) {
			how = " to the account, or by the method, that would be used"
		}
	}
	p := problem(shinglev1.Problem_CAA_FORBIDS, a.records, "the CAA records of %s do not let %s issue%s; add one that does, or remove them", at, strings.Join(identities, " or "), how)
	p.Expected = []*shinglev1.DnsRecord{{
		Name: clean(plain(a.records[0].Header().Name)), Type: "CAA", Value: fmt.Sprintf("0 %s %q", tag, identities[0]), Purpose: shinglev1.DnsRecord_CERTIFICATE,
	}}
	return p
}

// allowedBy reports whether the value of an issue or issuewild property lets ca issue.
// One that is malformed lets nobody.
func (ca CA) allowedBy(property string) bool {
	issuer, parameters, _ := strings.Cut(property, ";")
	if !slices.ContainsFunc(ca.Identities, func(id string) bool { return strings.EqualFold(id, strings.TrimSpace(issuer)) }) {
		return false
	}
	if strings.TrimSpace(parameters) == "" {
		return true
	}
	seen := make(map[string]bool)
	for parameter := range strings.SplitSeq(parameters, ";") {
		key, value, ok := strings.Cut(parameter, "=")
		key, value = strings.ToLower(strings.TrimSpace(key)), strings.TrimSpace(value)
		switch {
		case !ok, key == "":
			return false
		case key == "accounturi":
			ok = !seen[key] && (ca.Account == "" || value == ca.Account)
		case key == "validationmethods":
			ok = !seen[key] && (ca.Method == "" || slices.Contains(strings.Split(value, ","), ca.Method))
		}
		seen[key] = true
		if !ok {
			return false
		}
	}
	return true
}
