package bench

import (
	"context"
	"fmt"
	"slices"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	"google.golang.org/protobuf/proto"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/certs"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/loadtest/rig"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/schema"
	"github.com/shingle-proxy/shingle/store/sealing"
)

// perTenant is how many domains a small tenant has. Every other domain is of the one large tenant.
const perTenant = 10

// A listed is a domain of the lists' benchmark. It follows from its number.
type listed struct {
	hostname.Name
	tenant, customer  string
	pending, expiring bool
}

func nthListed(i int) listed {
	labels, words := [...]string{"www", "shop", "app"}, [...]string{"bakery", "garden", "studio", "travel", "dental", "motors", "workshop"}
	word := words[i%len(words)]
	if i%53 == 0 {
		word = "bücher"
	}
	d := listed{
		Name:   hostname.MustParse(fmt.Sprintf("%s.%s-%d.test", labels[i%len(labels)], word, i)),
		tenant: rig.TenantID, customer: fmt.Sprint("cus-", i), pending: i%97 == 1, expiring: i%97 == 2,
	}
	if i%2 == 1 {
		d.tenant = fmt.Sprint("tenant-", i/(2*perTenant))
	}
	return d
}

// A filler writes records straight to etcd, as a million would take the API twenty minutes. It
// leaves out etcd's index and the counts, which the lists that are measured do not go by.
type filler struct {
	*rig.Deployment
	keyring *sealing.Keyring
	bundle  certs.Bundle // which every domain has, under a seal of its own
	now     time.Time
	domains []listed
}

func newFiller(d *rig.Deployment) (*filler, error) {
	keyring, err := sealing.ReadKeyFile(d.Shards[0].KeyFile)
	if err != nil {
		return nil, err
	}
	f := &filler{Deployment: d, keyring: keyring, now: time.Now()}
	ca, err := certs.NewCA("Load test", f.now)
	if err != nil {
		return nil, err
	}
	f.bundle, err = ca.Issue(f.now, 90*24*time.Hour, nthListed(0).Name)
	return f, err
}

// growTo stores domains, with their tenants and sites, until there are n.
func (f *filler) growTo(ctx context.Context, n int) error {
	first := len(f.domains)
	f.domains = slices.Grow(f.domains, n-first)[:n]
	const step = rawOps * 3 / 4 // which leaves room for their tenants and sites
	return rig.Each(ctx, rig.Importers, (n-first+step-1)/step, func(ctx context.Context, batch int) error {
		var kvs []*mvccpb.KeyValue
		for i := first + batch*step; i < min(first+(batch+1)*step, n); i++ {
			f.domains[i] = nthListed(i)
			for key, record := range f.records(i) {
				value, err := schema.Encode(record)
				if err != nil {
					return err
				}
				kvs = append(kvs, &mvccpb.KeyValue{Key: []byte(store.DefaultPrefix + "/v1/" + key), Value: value})
			}
		}
		return putAll(ctx, f.Etcd, kvs)
	})
}

// records returns the record of a domain, and if it is its tenant's first, those of the tenant and its site.
func (f *filler) records(i int) map[string]proto.Message {
	l := f.domains[i]
	meta := &model.Meta{Uid: 1, Generation: 1, CreateUnixMilli: f.now.UnixMilli(), UpdateUnixMilli: f.now.UnixMilli()}
	d := &model.Domain{
		Meta: meta, Hostname: l.String(), Tenant: l.tenant, TenantUid: 1, Metadata: map[string]string{"customer": l.customer},
		Site: &model.SiteRef{Tenant: l.tenant, Id: "web", Uid: 1, Generation: 1},
	}
	records := make(map[string]proto.Message)
	if i == 0 || i%(2*perTenant) == 1 {
		t := &model.Tenant{Meta: meta, Id: l.tenant, DisplayName: "Customer " + l.tenant}
		s := &model.Site{Meta: meta, Tenant: l.tenant, Id: "web", Version: 1, Config: rig.SiteConfig(f.Origin.URL)}
		records[schema.Serving(t.Key())], records[schema.Serving(s.Key())] = t, s
	}
	if l.pending {
		records[schema.Claims.Key(l.String(), l.tenant)] = d
		return records
	}
	start := f.now
	if l.expiring {
		start = start.AddDate(0, 0, -85)
	}
	d.Proof, d.Certificate = shinglev1.Domain_VOUCHED, &model.Certificate{
		Source: shinglev1.Certificate_UPLOADED, Leaf: f.bundle.Leaf, Key: f.keyring.Seal(f.bundle.Key, schema.DomainContext(d)),
		NotBeforeUnix: start.Unix(), NotAfterUnix: start.AddDate(0, 0, 90).Unix(),
	}
	records[schema.Serving(d.Key())] = d
	return records
}
