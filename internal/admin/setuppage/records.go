package setuppage

import (
	"fmt"
	"slices"
	"strings"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
)

// A record is what goes into a provider's form once.
type record struct {
	name, kind string
	values     []string
	purpose    shinglev1.DnsRecord_Purpose
	// dotted is set once the provider has been seen to add the zone to the target.
	dotted bool
	found  bool
}

func sameRecord(a, b *shinglev1.DnsRecord) bool {
	return a.GetName() == b.GetName() && a.GetType() == b.GetType() && a.GetValue() == b.GetValue()
}

// records returns those that the domain needs, and those that let it be made ready before its traffic moves.
func (s Status) records(p provider) (needed, early []record) {
	var extra []*shinglev1.DnsRecord // which only a problem calls for
	for _, problem := range s.GetProblems() {
		if aboutCertificate(problem) || problem.GetCode() == shinglev1.Problem_FRESH_PROOF_REQUIRED {
			extra = append(extra, problem.GetExpected()...)
		}
	}
	asked := func(purpose shinglev1.DnsRecord_Purpose) bool {
		return slices.ContainsFunc(extra, func(r *shinglev1.DnsRecord) bool { return r.GetPurpose() == purpose })
	}
	for _, r := range s.GetDnsRecords() {
		switch r.GetPurpose() {
		case shinglev1.DnsRecord_TRAFFIC:
			needed = s.add(needed, p, r, s.pointed() || r.GetType() == "A" && s.hasCode(shinglev1.Problem_STRAY_AAAA) ||
				slices.ContainsFunc(s.seen(aboutTraffic), func(seen *shinglev1.DnsRecord) bool { return sameRecord(r, seen) }))
		case shinglev1.DnsRecord_OWNERSHIP:
			// A CDN hides the CNAME, which then proves nothing.
			hidden := s.pointed() || s.hasCode(shinglev1.Problem_CDN_IN_FRONT, shinglev1.Problem_CDN_REDIRECT_LOOP)
			switch {
			case s.verified() && s.GetProof() == shinglev1.Domain_TXT_RECORD && !r.GetOptional():
				needed = s.add(needed, p, r, true)
			case s.verified() || asked(r.GetPurpose()):
			case !r.GetOptional() || hidden && s.has(aboutProof):
				needed = s.add(needed, p, r, false)
			default:
				early = s.add(early, p, r, false)
			}
		default:
			switch {
			case s.Certified || slices.ContainsFunc(extra, func(e *shinglev1.DnsRecord) bool { return sameRecord(e, r) }):
			case !r.GetOptional(): // it is checked only once the name is verified
				needed = s.add(needed, p, r, s.verified() && s.pointed())
			default:
				early = s.add(early, p, r, false)
			}
		}
	}
	for _, r := range extra {
		needed = s.add(needed, p, r, false)
	}
	inUse := s.hasCode(shinglev1.Problem_RECORD_WRONG, shinglev1.Problem_CDN_IN_FRONT)
	if !inUse || !slices.ContainsFunc(early, func(r record) bool { return r.purpose == shinglev1.DnsRecord_CERTIFICATE }) {
		return needed, nil // only a certificate that is got by DNS-01 closes the gap
	}
	proofs := slices.DeleteFunc(slices.Clone(needed), func(r record) bool { return r.purpose != shinglev1.DnsRecord_OWNERSHIP })
	return needed, append(proofs, early...)
}

func (s Status) add(list []record, p provider, r *shinglev1.DnsRecord, found bool) []record {
	if last := len(list) - 1; p.sets && last >= 0 && list[last].name == r.GetName() && list[last].kind == r.GetType() {
		list[last].values = append(list[last].values, r.GetValue())
		list[last].found = list[last].found && found
		return list
	}
	return append(list, record{
		name: r.GetName(), kind: r.GetType(), values: []string{r.GetValue()}, purpose: r.GetPurpose(), found: found,
		dotted: slices.ContainsFunc(s.seen(func(*shinglev1.Problem) bool { return true }), func(seen *shinglev1.DnsRecord) bool { return lengthened(r, seen) }),
	})
}

// seen returns the records that DNS gave for the problems that pass a test.
func (s Status) seen(test func(*shinglev1.Problem) bool) (records []*shinglev1.DnsRecord) {
	for _, p := range s.GetProblems() {
		if test(p) {
			records = append(records, p.GetSeen()...)
		}
	}
	return records
}

// lengthened reports whether seen is the CNAME that is wanted, with a zone added to its target.
func lengthened(want, seen *shinglev1.DnsRecord) bool {
	return want.GetType() == "CNAME" && seen.GetName() == want.GetName() && strings.HasPrefix(seen.GetValue(), want.GetValue()+".")
}

// slip explains a problem that comes of the provider adding the zone to what was entered, or returns "".
func (s Status) slip(p *shinglev1.Problem) string {
	for _, seen := range p.GetSeen() {
		for _, want := range s.GetDnsRecords() {
			switch {
			case lengthened(want, seen):
				return fmt.Sprintf("Your provider has added %s to the end of the value of your CNAME record. Enter the value again as it is below, with its final dot.",
					strings.TrimPrefix(seen.GetValue(), want.GetValue()+"."))
			case seen.GetName() == want.GetName()+"."+s.zone.Name:
				return fmt.Sprintf("Your %s record was saved as %s, because your provider adds %s to every name. Change its name to the one below.",
					seen.GetType(), seen.GetName(), s.zone.Name)
			}
		}
	}
	return ""
}

// strays returns the records that send visitors elsewhere.
func (s Status) strays(p *shinglev1.Problem) []*shinglev1.DnsRecord {
	if p.GetCode() != shinglev1.Problem_RECORD_WRONG && p.GetCode() != shinglev1.Problem_STRAY_AAAA {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(p.GetSeen()), func(seen *shinglev1.DnsRecord) bool {
		return seen.GetName() != s.GetHostname() || // the addresses of an alias's target are not the owner's to delete
			slices.ContainsFunc(s.GetDnsRecords(), func(want *shinglev1.DnsRecord) bool { return sameRecord(want, seen) })
	})
}
