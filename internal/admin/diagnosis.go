package admin

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/admin/apierr"
	"github.com/shingle-proxy/shingle/internal/admin/request"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/ownership"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/domaindb"
	"github.com/shingle-proxy/shingle/store/tenantdb"
)

// refuseReserved notes a violation if a new claim is on a name that is not for the asking.
func refuseReserved(c *call, n request.DomainName, base *model.Domain, vouch bool) {
	if base.GetMeta().GetUid() == 0 && !vouch && c.Reserved.Has(n.Host) {
		c.check.Invalid(n.Field, "%q is reserved by the platform; give another name, or have the platform vouch for this one", n.Host)
	}
}

// stampRecords fixes the DNS records of d, if it is new.
func stampRecords(c *call, tx *store.Tx, d *model.Domain) error {
	if c.Verifier == nil || d.GetMeta().GetUid() != 0 {
		return nil
	}
	return c.Verifier.Stamp(tx, d)
}

// diagnosis gives m the records to set for d, and what is wrong with it.
func (p *presenter) diagnosis(tx *store.Tx, d *model.Domain, m *shinglev1.Domain) error {
	status, err := domaindb.Status(tx, d)
	if err != nil {
		return err
	}
	if p.config.Verifier != nil {
		m.DnsRecords, err = p.config.Verifier.Records(tx, d)
		if err != nil {
			return err
		}
		m.Problems, err = p.config.Verifier.Problems(tx, d, status)
		if err != nil {
			return err
		}
	}
	issuer, err := p.issuerProblems(tx, d, status.GetIssuer())
	if err != nil {
		return err
	}
	for _, found := range issuer { // which asks DNS too, and may have found the same
		if !slices.ContainsFunc(m.GetProblems(), func(q *shinglev1.Problem) bool { return ownership.SameFault(found, q) }) {
			m.Problems = append(m.Problems, found)
		}
	}
	for _, problem := range m.GetProblems() {
		if len(problem.GetExpected()) == 0 {
			problem.Expected = ownership.Expected(problem.GetCode(), m.GetDnsRecords())
		}
	}
	ofSite, err := p.siteProblems(tx, d)
	m.Problems = append(m.Problems, ofSite...)
	err = cmp.Or(err, p.excuseCDN(tx, d, m), showSuspension(tx, d, m))
	for i, problem := range m.GetProblems() {
		m.Problems[i] = proto.CloneOf(problem) // as one that holds for many domains is shared
		m.Problems[i].CustomerMessage = model.CustomerSentence(problem.GetCode(), d.GetHostname())
	}
	return err
}

// excuseCDN drops the problem of a CDN that calls by plain HTTP, if d is served that way.
func (p *presenter) excuseCDN(tx *store.Tx, d *model.Domain, m *shinglev1.Domain) error {
	loops := func(p *shinglev1.Problem) bool { return p.GetCode() == shinglev1.Problem_CDN_REDIRECT_LOOP }
	if !d.Verified() || !slices.ContainsFunc(m.GetProblems(), loops) {
		return nil
	}
	s, err := loadSetup(p.caller, tx, d)
	if err == nil && s.plainHTTP() {
		m.Problems = slices.DeleteFunc(m.GetProblems(), loops)
	}
	return err
}

// showSuspension gives m the problem TENANT_SUSPENDED exactly while d's tenant is suspended.
// The issuer may have stored that problem too, and does not clear it when the tenant is resumed.
func showSuspension(tx *store.Tx, d *model.Domain, m *shinglev1.Domain) error {
	m.Problems = slices.DeleteFunc(m.GetProblems(), func(p *shinglev1.Problem) bool {
		return p.GetCode() == shinglev1.Problem_TENANT_SUSPENDED
	})
	t, err := tenantdb.Get(tx, d.GetTenant())
	if t.GetSuspended() {
		m.Problems = slices.Insert(m.GetProblems(), 0, &shinglev1.Problem{
			Code:    shinglev1.Problem_TENANT_SUSPENDED,
			Actor:   shinglev1.Problem_OPERATOR,
			Message: fmt.Sprintf("tenant %q is suspended, so its domains do not serve their sites; ask the platform to resume it", t.GetId()),
		})
	}
	return err
}

func (domainService) CheckDomain(ctx context.Context, req *shinglev1.CheckDomainRequest) (*shinglev1.Domain, error) {
	c := callOf(ctx)
	name := c.check.DomainName("name", req.GetName())
	// As a dry run, so that whoever may not write is refused.
	var d *model.Domain
	if err := c.work.Write(true, func(tx *store.Tx) (err error) { d, err = loadDomain(tx, name); return err }); err != nil {
		return nil, err
	}
	if c.Verifier == nil {
		if m, err := domains.get(c, name); d.Verified() && (err != nil || len(m.GetProblems()) > 0) { // which DNS is not needed to find
			return m, err
		}
		return checkWithoutDNS(c, name)
	}
	if err := c.checks.Take(c.Now(), d, c.caller.Confined()); err != nil {
		return nil, err
	}
	name.Tenant = d.GetTenant()
	if err := c.Verifier.Check(ctx, name.Tenant, name.Host); err != nil {
		return nil, fmt.Errorf("check %s: %w", name.Host, err)
	}
	m, err := domains.get(c, name)
	return reviewed(c, m), err
}

// checkWithoutDNS verifies a pending claim that its tenant's wildcard proves. It can do no more.
func checkWithoutDNS(c *call, name request.DomainName) (*shinglev1.Domain, error) {
	return domains.revise(c, name, revision[*model.Domain]{check: func(*store.Tx, *model.Domain) (edit[*model.Domain], error) {
		return func(tx *store.Tx, d *model.Domain) (err error) {
			pending := !d.Verified()
			d.Proof, err = wildcardProof(tx, d, name.Host)
			if err == nil && (!pending || !d.Verified()) {
				return apierr.ChecksOff.Errorf("this deployment does not check DNS; the operator turns that on with --cname-target or --edge-ips")
			}
			return err
		}, nil
	}})
}
