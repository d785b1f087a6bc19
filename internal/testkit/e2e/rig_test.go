package e2e

import (
	"context"
	"crypto/x509"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/acme/issuing"
	"github.com/shingle-proxy/shingle/internal/admin"
	"github.com/shingle-proxy/shingle/internal/certs/certstest"
	"github.com/shingle-proxy/shingle/internal/envoy/envoyproc/envoytest"
	"github.com/shingle-proxy/shingle/internal/testkit/harness"
	"github.com/shingle-proxy/shingle/internal/testkit/relaytest"
	"github.com/shingle-proxy/shingle/store/storetest"
)

const (
	bystanderName = "www.bystander.test"
	noIssuer      = "--issuer=none"
)

// A rig is a deployment with tenant "acme". Its shell and API act as the operator, and
// its edge is the first Envoy, which reaches the first shard through a relay.
type rig struct {
	shell
	*edge
	t     *testing.T
	store *storetest.Fixture
	ca    *certstest.CA // signs uploads
	roots *x509.CertPool
	token string
	shard *shard
	api   *harness.API
	xds   *relaytest.Relay

	stopBystander func()
}

// newRig passes any flags on to its shard.
func newRig(t *testing.T, flags ...string) *rig {
	t.Helper()
	t.Parallel()
	r := &rig{t: t, store: storetest.New(t), ca: certstest.NewCA(t)}
	r.token = must(admin.MintOperatorToken(t.Context(), r.store.Store, "test"))(t)
	r.roots = r.ca.Pool()
	r.roots.AppendCertsFromPEM(must(issuing.NewLocal(r.store.Store).RootPEM(t.Context()))(t))
	r.shard = r.newShard(flags...)
	r.shell, r.api = r.shard.shell, r.shard.api
	r.xds = relaytest.New(t, r.shard.XDS.String())
	r.edge = r.newEdge("first", r.xds.Addr())

	r.run("tenant create acme")
	r.run("tenant create bystander")
	r.site("bystander/web", newOrigin(t, "bystander"))
	var certificate []string
	if slices.Contains(flags, noIssuer) {
		pair := r.issue(bystanderName)
		certificate = r.upload(pair.ChainPEM, pair.KeyPEM)
	}
	r.run("domain add "+bystanderName+" --site bystander/web --verified --wait", certificate...)
	r.stopBystander = r.traffic(bystanderName, "bystander")
	t.Cleanup(func() {
		r.stopBystander()
		if !t.Failed() {
			r.newEdge("fresh", r.xds.Addr()).expect(bystanderName, "bystander")
		}
	})
	return r
}

// site points a site at one origin, and waits for that to take effect.
func (r *rig) site(name string, o *origin) {
	r.t.Helper()
	tenant, id, _ := strings.Cut(name, "/")
	site := must(r.api.UpdateSite(patient(r.t), &shinglev1.UpdateSiteRequest{AllowMissing: true, Site: &shinglev1.Site{
		Name:   "tenants/" + tenant + "/sites/" + id,
		Config: &shinglev1.SiteConfig{Origins: map[string]*shinglev1.Origin{"default": {Url: o.URL}}},
	}}))(r.t)
	check(r.t, r.api.Wait(patient(r.t), site))
}

// serve adds domains to a site, with certificates from the local CA or borrowed ones.
func (r *rig) serve(site string, names ...string) {
	r.t.Helper()
	for _, name := range names {
		r.run("domain add " + name + " --verified --wait --site " + site)
	}
}

// serveOwn gives acme a domain with a site and an origin of its own, all called label.
func (r *rig) serveOwn(name, label string) {
	r.t.Helper()
	r.site("acme/"+label, newOrigin(r.t, label))
	r.serve("acme/"+label, name)
}

// dismiss takes off the record every Envoy with an id, once each is missing.
func (r *rig) dismiss(id string) {
	r.t.Helper()
	tenant := must(r.api.GetTenant(patient(r.t), &shinglev1.GetTenantRequest{Name: "tenants/acme"}))(r.t)
	eventually(r.t, "no Envoy "+id+" holds up a wait", func() bool {
		_, _ = r.api.DismissMissing(patient(r.t), &shinglev1.DismissMissingRequest{Id: id}) // it fails while none is missing
		ctx, cancel := context.WithTimeout(r.t.Context(), time.Second)
		defer cancel()
		return r.api.Wait(ctx, tenant) == nil
	})
}

// upload returns the flags that upload a certificate and key.
func (r *rig) upload(certPEM, keyPEM string) []string {
	return []string{"--cert", writeFile(r.t, certPEM), "--key", writeFile(r.t, keyPEM)}
}

func (r *rig) issue(names ...string) certstest.Pair {
	return r.ca.Issue(r.t, certstest.Spec{Names: names})
}

// A shard is a shard process. It reaches etcd through a relay, and is reached by other
// routers through another.
type shard struct {
	harness.Shard
	*harness.Process
	shell
	api        *harness.API
	etcd, link *relaytest.Relay
}

func (r *rig) newShard(flags ...string) *shard {
	t := r.t
	t.Helper()
	s := &shard{etcd: relaytest.New(t, r.store.Listen(t)), shell: shell{t: t}}
	s.Shard = harness.Shard{
		Binary: shingleBinary, Etcd: s.etcd.Addr(), KeyFile: writeFile(t, string(r.store.KeyFile)), Dir: t.TempDir(), LogLevel: "debug",
		Link: must(harness.FreeAddr())(t),
	}
	s.link = relaytest.New(t, s.Link.String())
	s.Flags = append([]string{"--advertise-addr", s.link.Addr()}, flags...)
	s.start()
	t.Cleanup(func() {
		check(t, s.Stop())
		if t.Failed() {
			t.Logf("the shard's log ends:\n%s", tail(s.Log.String()))
		}
	})
	s.await(harness.ReadyLine)
	s.env = []string{"SHINGLE_API=" + s.API.String(), "SHINGLE_TOKEN=" + r.token}
	s.api = must(harness.DialAPI(s.API, r.token))(t)
	t.Cleanup(func() { s.api.Close() })
	return s
}

func (s *shard) start() {
	s.t.Helper()
	s.Process = must(s.Start())(s.t)
}

func (s *shard) await(text string) {
	s.t.Helper()
	check(s.t, s.Await(patient(s.t), text, 1))
}

func (s *shard) loseCopy() { check(s.t, os.Remove(filepath.Join(s.Dir, "shard.db"))) }

// newEdge starts an Envoy, and waits until it is ready.
func (r *rig) newEdge(id, xds string, flags ...string) *edge {
	r.t.Helper()
	e := r.startEdge(id, xds, flags...)
	check(r.t, e.envoy.WaitReady(patient(r.t)))
	return e
}

func (r *rig) startEdge(id, xds string, flags ...string) *edge {
	t := r.t
	t.Helper()
	envoy := must(harness.StartEnvoy(patient(t), r.envoyConfig(id, xds, flags...)))(t)
	t.Cleanup(func() {
		envoy.Stop()
		check(t, envoy.Err())
		if log := envoy.Log.String(); t.Failed() {
			t.Logf("the log of Envoy %s ends:\n%s", id, tail(log))
		}
	})
	return &edge{visitor: visitor{t, envoy.HTTPS.String(), r.roots}, envoy: envoy}
}

func (r *rig) envoyConfig(id, xds string, flags ...string) harness.EnvoyConfig {
	return harness.EnvoyConfig{
		Binary: envoytest.Path(r.t), Shingle: shingleBinary, Dir: r.t.TempDir(), NodeID: id, XDS: xds, Workers: 4, Tables: 7,
		Flags: append(flags, "--origin-roots", writeFile(r.t, r.ca.RootPEM())),
	}
}

func tail(log string) string { return log[max(0, len(log)-4000):] }

func numbered(format string, n int) []string {
	names := make([]string, n)
	for i := range names {
		names[i] = fmt.Sprintf(format, i)
	}
	return names
}
