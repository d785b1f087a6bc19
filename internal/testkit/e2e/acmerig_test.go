package e2e

import (
	"crypto/x509"
	"fmt"
	"slices"
	"testing"
	"time"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/testkit/acmetest"
	"github.com/shingle-proxy/shingle/internal/testkit/dnstest"
	"github.com/shingle-proxy/shingle/internal/testkit/harness"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/issuingdb"
)

const challengeZone = "acme.platform.test"

// An acmeRig has two shards that order short-lived certificates, under an external account,
// and a tenant "globex" with a site "web". The rig's own Envoy is served by the first shard.
// The CA sees the second alone, as the zone's server and behind its Envoy, until that fails.
type acmeRig struct {
	*rig
	dns    *dnstest.Server
	acme   *acmetest.CA
	second *shard
	// public is a visitor to the rig's Envoy who trusts that CA alone.
	public visitor
}

// newACMERig lets the CA's Envoy use the first shard too if failover is set. An option may change
// what the CA is to be, and returns more flags for the shards.
func newACMERig(t *testing.T, failover bool, options ...func(*acmetest.Config) []string) *acmeRig {
	t.Helper()
	r := &acmeRig{rig: newRig(t), dns: dnstest.New(t)}
	xds, zone := must(harness.FreeAddr())(t), must(harness.FreeAddr())(t)
	servers := xds.String()
	if failover {
		servers += "," + r.shard.XDS.String()
	}
	validated := r.startEdge("validated", servers)
	config := acmetest.Config{DNS: r.dns.Addr, HTTPPort: validated.envoy.HTTP.Port(), RequireEAB: true, ARIRetry: time.Second}
	var more []string
	for _, option := range options {
		more = append(more, option(&config)...)
	}
	r.acme = acmetest.New(t, config)
	r.public = visitor{t, r.addr, r.acme.Roots}
	r.dns.Set("*.edge.platform.test", "A 127.0.0.1")
	r.dns.Delegate(challengeZone, zone)

	flags := []string{
		"--issuer", "acme", "--acme-directory", r.acme.Directory, "--acme-ca-file", r.acme.TLSRootFile, "--acme-agree-terms",
		"--acme-eab-key-id", r.acme.EABKeyID, "--acme-eab-key-file", writeFile(t, r.acme.EABKey), "--acme-profile", acmetest.ShortLived,
		"--dns-addr", r.dns.Addr.String(), "--cname-target", "edge.platform.test", "--challenge-zone", challengeZone,
	}
	flags = append(flags, more...)
	check(t, r.shard.Stop())
	r.shard.Flags = append(r.shard.Flags, flags...)
	r.shard.start()
	r.second = r.newShard(append(flags, "--xds-addr", xds.String(), "--challenge-addr", zone.String(), "--challenge-ns", "ns.platform.test")...)
	check(t, validated.envoy.WaitReady(patient(t)))
	r.run("tenant create globex")
	r.site("globex/web", newOrigin(t, "web"))
	return r
}

// nameFor returns a name of a format, such as "shop%d.globex.test", whose orders s places.
// It waits until both shards have their share of that work.
func (r *acmeRig) nameFor(s *shard, format string) string {
	r.t.Helper()
	var duties, others model.PartitionSet
	eventually(r.t, "the shards have split the partitions", func() bool {
		r.view(func(tx *store.Tx) error {
			fleet, err := issuingdb.Fleet(tx)
			for _, queueSummary := range fleet.QueueSummaries {
				if queueSummary.GetShard() == s.id() {
					duties = model.SetOf(queueSummary.GetPartitions())
				} else {
					others = model.SetOf(queueSummary.GetPartitions())
				}
			}
			return err
		})
		return duties.Len() > 0 && others.Len() > 0 && duties.Len()+others.Len() == model.Partitions
	})
	for i := 0; ; i++ {
		if name := fmt.Sprintf(format, i); duties.Has(model.PartitionOf(name)) {
			return name
		}
	}
}

func (r *acmeRig) view(fn func(*store.Tx) error) {
	r.t.Helper()
	check(r.t, r.store.View(patient(r.t), fn))
}

// claim adds a domain of globex's, and does as its customer would: it sets the DNS records
// that have the given purposes, and asks for a check.
func (r *acmeRig) claim(name, site string, purposes ...shinglev1.DnsRecord_Purpose) {
	r.t.Helper()
	d := must(r.api.CreateDomain(patient(r.t), &shinglev1.CreateDomainRequest{
		Parent: "tenants/globex", DomainId: name, Domain: &shinglev1.Domain{Site: "tenants/globex/sites/" + site},
	}))(r.t)
	if d.GetState() != shinglev1.Domain_PENDING_VERIFICATION {
		r.t.Fatalf("the new domain is %v", d)
	}
	for _, record := range d.GetDnsRecords() {
		if slices.Contains(purposes, record.GetPurpose()) {
			r.dns.Set(record.GetName(), record.GetType()+" "+record.GetValue())
		}
	}
	r.checkDNS(name)
}

func (r *acmeRig) checkDNS(name string) {
	r.t.Helper()
	must(r.api.CheckDomain(patient(r.t), &shinglev1.CheckDomainRequest{Name: "tenants/globex/domains/" + name}))(r.t)
}

func (r *acmeRig) domain(tenant, name string) *shinglev1.Domain {
	r.t.Helper()
	return must(r.api.GetDomain(patient(r.t), &shinglev1.GetDomainRequest{Name: "tenants/" + tenant + "/domains/" + name}))(r.t)
}

// awaitProblem returns a domain's problem with a code, once it has one.
func (r *acmeRig) awaitProblem(tenant, name string, code shinglev1.Problem_Code) (found *shinglev1.Problem) {
	r.t.Helper()
	eventually(r.t, fmt.Sprint(name, " has the problem ", code), func() bool {
		for _, p := range r.domain(tenant, name).GetProblems() {
			if p.GetCode() == code {
				found = p
			}
		}
		return found != nil
	})
	return found
}

// awaitOrder waits until a visit to host verifies with the certificate of the nth order
// for name, which must be the last, and returns that order.
func (r *acmeRig) awaitOrder(name, host string, n int) acmetest.Order {
	r.t.Helper()
	var orders []acmetest.Order
	eventually(r.t, fmt.Sprintf("%s is served with the certificate of order %d", host, n), func() bool {
		orders = r.acme.Orders(name)
		if len(orders) > n || slices.ContainsFunc(orders, func(o acmetest.Order) bool { return o.Status == "invalid" }) {
			r.t.Fatalf("the orders are %+v, want %d that succeed", orders, n)
		}
		return len(orders) == n && orders[n-1].Leaf != nil && orders[n-1].Leaf.Equal(r.leaf(host))
	})
	return orders[n-1]
}

// leaf is nil if the handshake fails.
func (r *acmeRig) leaf(host string) *x509.Certificate {
	b, err := r.public.tryOpen(host, http1)
	if err != nil {
		return nil
	}
	b.conn.Close()
	return b.leaf
}

// renew has the CA ask for a name's first certificate to be replaced, and returns the
// order that does so.
func (r *acmeRig) renew(name string) acmetest.Order {
	r.t.Helper()
	r.acme.SuggestRenewal(r.awaitOrder(name, name, 1).Leaf, time.Now().Add(-time.Minute), time.Now().Add(time.Second))
	return r.awaitOrder(name, name, 2)
}

func (r *acmeRig) awaitHolds(holds ...*acmetest.Hold) {
	r.t.Helper()
	ctx := patient(r.t)
	for i, hold := range holds {
		select {
		case <-hold.Reached():
		case <-ctx.Done():
			r.t.Fatalf("no request came to hold %d", i)
		}
	}
}
