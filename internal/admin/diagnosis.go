package admin

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/quota"
	"github.com/shingle-proxy/shingle/internal/ownership"
	"github.com/shingle-proxy/shingle/internal/util/recent"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/domaindb"
	"github.com/shingle-proxy/shingle/store/tenantdb"
)

// The checks that one server makes on request, in a minute.
const (
	checksPerDomain = 10
	checksPerTenant = 60 // for its own tokens
	checkedLimit    = 16 << 10
)

// refuseReserved notes a violation if a new claim is on a name that is not for the asking.
func (c *call) refuseReserved(n domainName, base *model.Domain, vouch bool) {
	if base.GetMeta().GetUid() == 0 && !vouch && c.Reserved.Has(n.host) {
		c.invalid(n.field, "%q is reserved by the platform; give another name, or have the platform vouch for this one", n.host)
	}
}

// stamp fixes the DNS records of d, if it is new.
func (c *call) stamp(tx *store.Tx, d *model.Domain) error {
	if c.Verifier == nil || d.GetMeta().GetUid() != 0 {
		return nil
	}
	return c.Verifier.Stamp(tx, d)
}

// showDiagnosis gives m the records to set for d, and what is wrong with it.
func (c *call) showDiagnosis(tx *store.Tx, d *model.Domain, m *shinglev1.Domain) error {
	status, err := domaindb.Status(tx, d)
	if err != nil {
		return err
	}
	if c.Verifier != nil {
		if m.DnsRecords, err = c.Verifier.Records(tx, d); err != nil {
			return err
		}
		if m.Problems, err = c.Verifier.Problems(tx, d, status); err != nil {
			return err
		}
	}
	issuer, err := c.issuerProblems(tx, d, status.GetIssuer())
	if err != nil {
		return err
	}
	for _, p := range issuer { // which asks DNS too, and may have found the same
		if !slices.ContainsFunc(m.GetProblems(), func(q *shinglev1.Problem) bool { return ownership.SameFault(p, q) }) {
			m.Problems = append(m.Problems, p)
		}
	}
	for _, p := range m.GetProblems() {
		if len(p.GetExpected()) == 0 {
			p.Expected = ownership.Expected(p.GetCode(), m.GetDnsRecords())
		}
	}
	return showSuspension(tx, d, m)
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
	name := c.domainName("name", req.GetName())
	// As a dry run, so that whoever may not write is refused.
	var d *model.Domain
	if err := c.write(true, func(tx *store.Tx) (err error) { d, err = loadDomain(tx, name); return err }); err != nil {
		return nil, err
	}
	if c.Verifier == nil {
		return c.checkWithoutDNS(name)
	}
	if err := c.checks.take(c.Now(), d, c.confined()); err != nil {
		return nil, err
	}
	name.tenant = d.GetTenant()
	if err := c.Verifier.Check(ctx, name.tenant, name.host); err != nil {
		return nil, fmt.Errorf("check %s: %w", name.host, err)
	}
	m, err := domains.get(c, name)
	return c.reviewed(m), err
}

// checkWithoutDNS verifies a pending claim that its tenant's wildcard proves. It can do no more.
func (c *call) checkWithoutDNS(name domainName) (*shinglev1.Domain, error) {
	return domains.revise(c, name, revision[*model.Domain]{check: func(*store.Tx, *model.Domain) (edit[*model.Domain], error) {
		return func(tx *store.Tx, d *model.Domain) (err error) {
			pending := !d.Verified()
			if d.Proof, err = wildcardProof(tx, d, name.host); err == nil && (!pending || !d.Verified()) {
				return checksOff.errorf("this deployment does not check DNS; the operator turns that on with --cname-target or --edge-ips")
			}
			return err
		}, nil
	}})
}

// checkPaces limits the checks that are asked for, as each sends questions to strangers.
// The zero value is ready.
type checkPaces struct {
	mu    sync.Mutex
	paces recent.Map[string, quota.Pace] // by resource name
}

// take charges a check to d, and to its tenant too if that is who asks.
func (l *checkPaces) take(now time.Time, d *model.Domain, byTenant bool) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.paces.Limit = checkedLimit
	domain, tenant := formatDomain(d.GetTenant(), d.GetHostname()), formatTenant(d.GetTenant())
	pace, wait := l.paces.Get(domain).Take(now, checksPerDomain)
	if wait > 0 {
		return tooFast(domain, "domain_checks_per_minute", checksPerDomain, wait, "a domain can be checked %d times a minute")
	}
	if byTenant {
		pace, wait := l.paces.Get(tenant).Take(now, checksPerTenant)
		if wait > 0 {
			return tooFast(tenant, "checks_per_minute", checksPerTenant, wait, "a tenant can ask for %d checks a minute")
		}
		l.paces.Put(tenant, pace)
	}
	l.paces.Put(domain, pace)
	return nil
}
