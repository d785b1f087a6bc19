package ownership

import (
	"net/netip"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/internal/ownership/dnscheck"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/domaindb"
	"github.com/shingle-proxy/shingle/store/tenantdb"
)

// maxEdges bounds the record of them. Domains that come after it is full are shown
// whatever the edge is at the time.
const maxEdges = 256

// Stamp fixes the records of d, which is new, as those that the edge now gives out.
func (v *Verifier) Stamp(tx *store.Tx, d *model.Domain) error {
	edges, err := domaindb.Edges(tx)
	if err != nil {
		return err
	}
	now := &model.Edge{CnameTarget: v.DNS.Target.String()}
	for _, addr := range v.DNS.Addresses {
		now.Addresses = append(now.Addresses, addr.String())
	}
	if i := slices.IndexFunc(edges.GetEdges(), func(e *model.Edge) bool { return proto.Equal(e, now) }); i >= 0 {
		d.Edge = uint32(i)
		return nil
	}
	d.Edge = uint32(len(edges.GetEdges()))
	if d.GetEdge() >= maxEdges {
		return nil
	}
	edges.Edges = append(edges.Edges, now)
	return domaindb.PutEdges(tx, edges)
}

// edgeOf returns what d was told to point at, or the present edge if the operator no
// longer lists all of that.
func (v *Verifier) edgeOf(tx *store.Tx, d *model.Domain) (dnscheck.Edge, error) {
	edges, err := domaindb.Edges(tx)
	if err != nil || int(d.GetEdge()) >= len(edges.GetEdges()) {
		return v.DNS.Edge, err
	}
	stored := edges.GetEdges()[d.GetEdge()]
	var edge dnscheck.Edge
	for _, text := range stored.GetAddresses() {
		addr, _ := netip.ParseAddr(text)
		edge.Addresses = append(edge.Addresses, addr)
		if !v.DNS.HasAddress(addr) {
			edge.Addresses = v.DNS.Addresses
			break
		}
	}
	edge.Target, _ = hostname.Parse(stored.GetCnameTarget())
	if !edge.Target.IsZero() && !slices.Contains(v.DNS.Targets(), edge.Target) {
		edge.Target = v.DNS.Target
	}
	if edge.IsZero() {
		return v.DNS.Edge, nil
	}
	return edge, nil
}

// Records returns the DNS records to set for d.
func (v *Verifier) Records(tx *store.Tx, d *model.Domain) (records []*shinglev1.DnsRecord, err error) {
	name, err := hostname.Parse(d.GetHostname())
	if err != nil {
		return nil, err
	}
	edge, err := v.edgeOf(tx, d)
	if err != nil {
		return nil, err
	}
	tenant, err := tenantdb.Get(tx, d.GetTenant())
	if err != nil {
		return nil, err
	}
	token, apex := Label(tx.UID(), tenant), dnscheck.IsApex(name)
	traffic := func(kind, value string) {
		records = append(records, &shinglev1.DnsRecord{Name: name.String(), Type: kind, Value: value, Purpose: shinglev1.DnsRecord_TRAFFIC})
	}
	aliased := !edge.Target.IsZero() && (!apex || len(edge.Addresses) == 0)
	if aliased {
		traffic("CNAME", token.Target(edge.Target))
	} else {
		for _, addr := range edge.Addresses {
			if addr.Is4() {
				traffic("A", addr.String())
			} else {
				traffic("AAAA", addr.String())
			}
		}
	}
	txt := &shinglev1.DnsRecord{Type: "TXT", Purpose: shinglev1.DnsRecord_OWNERSHIP, Optional: aliased && !apex && !name.IsWildcard()}
	txt.Name, txt.Value = token.TXT(name)
	records = append(records, txt)
	if delegation := v.DNS.Delegation(name, tenant.Delegate()); delegation != nil {
		delegation.Optional = !name.IsWildcard()
		records = append(records, delegation)
	}
	return records, nil
}

// Expected returns those of a domain's records that would mend a problem. They are not
// stored with it, as they follow from the domain.
func Expected(code shinglev1.Problem_Code, records []*shinglev1.DnsRecord) []*shinglev1.DnsRecord {
	of := func(purpose shinglev1.DnsRecord_Purpose) []*shinglev1.DnsRecord {
		return slices.DeleteFunc(slices.Clone(records), func(r *shinglev1.DnsRecord) bool { return r.GetPurpose() != purpose })
	}
	switch code {
	case shinglev1.Problem_PROOF_MISSING, shinglev1.Problem_PROOF_WRONG:
		txt := of(shinglev1.DnsRecord_OWNERSHIP)
		if len(txt) > 0 && txt[0].GetOptional() { // as the CNAME would do
			return append(of(shinglev1.DnsRecord_TRAFFIC), txt...)
		}
		return txt
	case shinglev1.Problem_RECORD_MISSING, shinglev1.Problem_RECORD_WRONG, shinglev1.Problem_STRAY_AAAA, shinglev1.Problem_CDN_IN_FRONT:
		return of(shinglev1.DnsRecord_TRAFFIC)
	default:
		return nil
	}
}

// Problems returns those that the last check of d found, as far as they still hold, each
// with the time of the next.
func (v *Verifier) Problems(tx *store.Tx, d *model.Domain, status *model.Status) ([]*shinglev1.Problem, error) {
	problems := slices.DeleteFunc(slices.Clone(status.GetChecker()), d.Outgrown)
	if len(problems) == 0 {
		return nil, nil
	}
	check, err := domaindb.Check(tx, d.GetTenant(), d.GetHostname())
	if err != nil {
		return nil, err
	}
	var (
		next time.Time
		due  bool
	)
	if check != nil {
		next, due = v.Schedule.next(check, time.Now())
	}
	if !due && d.Verified() {
		next, due = v.Schedule.nextRecheck(d.Key().Partition(), time.Now()), true
	}
	for _, p := range problems {
		if due {
			p.NextCheckTime = timestamppb.New(next)
		}
	}
	return problems, nil
}

func aboutDelegation(p *shinglev1.Problem) bool {
	return p.GetCode() == shinglev1.Problem_DELEGATION_MISSING || p.GetCode() == shinglev1.Problem_DELEGATION_WRONG
}

// SameFault reports whether a and b tell of one fault, though perhaps at different times.
func SameFault(a, b *shinglev1.Problem) bool {
	return a.GetCode() == b.GetCode() || aboutDelegation(a) && aboutDelegation(b)
}
