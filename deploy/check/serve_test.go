//go:build deploy

package check

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protojson"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/acmetest"
	"github.com/shingle-proxy/shingle/internal/dnstest"
	"github.com/shingle-proxy/shingle/internal/pki"
)

const loopbackOrigins = "allowOrigins={127.0.0.0/8}"

// up starts the pods in the worst order, each before what it needs, and none may end over that.
func (c *cluster) up() operator {
	for _, p := range c.component("envoy") {
		p.start()
		envoy := p.main()
		envoy.await(envoy.spec.LivenessProbe)
		check(c.t, failure(envoy.run(envoy.spec.ReadinessProbe), "Envoy is ready with no shard"))
	}
	for _, component := range []string{"router", "shard", "etcd"} {
		for _, p := range c.component(component) {
			p.start()
		}
	}
	for _, p := range c.component("shard") {
		p.main().await(p.main().spec.StartupProbe)
	}
	job := c.component("init")[0].main()
	eventually(c.t, func() error { _, err := job.exec(job.argv()...); return err })
	for _, p := range c.pods {
		p.awaitProbes()
	}
	// A second run of the job is harmless, and leaves no token in its log.
	if out := must(job.exec(job.argv()...))(c.t); out != "" {
		c.t.Errorf("the job says %q", out)
	}
	c.resolve(nil, "https://", "shingle-api.shingle.svc:7700")
	c.verifyTLSNames()
	for _, p := range slices.Concat(c.component("shard"), c.component("router")) {
		p.expectMetrics()
	}
	return newOperator(c.component("shard")[0].main().box)
}

func (p *pod) expectMetrics() {
	if page := must(p.get("metrics", "/metrics"))(p.cluster.t); !strings.Contains(page, "shingle_") {
		p.cluster.t.Errorf("the metrics of %s are %.200q", p.name, page)
	}
}

func (c *cluster) front() string { return c.resolve(nil, "", "shingle-envoy:443")[0] }

func TestTheTrialServesADomainThroughARolloutAndARestore(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.givePKI()
	c.install(trial.set(loopbackOrigins))
	o := c.up()
	slow := o.addSite()
	o.run("domain add " + domain + " --site acme/web --verified")
	v := visitor{addr: c.front(), roots: o.localRoots()}
	v.await(t)
	eventually(t, func() error {
		if status := o.run("cluster"); !containsAll(status, "shingle-shard-0", "shingle-shard-1", "domain-0", "domain-1") {
			return fmt.Errorf("the cluster lacks a shard or its zone:\n%s", status)
		}
		return nil
	})

	for _, p := range c.component("shard") {
		p.main().stop()
		check(t, v.visit("/"))
		p.start()
		p.awaitProbes()
	}

	// A backup leaves and comes back by pipe, as the container has no shell to copy files with.
	backup := must(o.shard.exec("shingle", "store", "backup", "-"))(t)
	o.run("domain delete " + domain)
	eventually(t, func() error { return failure(v.visit("/"), "the deleted domain is served") })
	restore := o.shard.command("shingle", "store", "restore", "--replace", "-")
	restore.Stdin = strings.NewReader(backup)
	must(output(restore))(t)
	v.await(t)

	// Until the delay is over, Envoy is not ready and yet serves.
	envoy := c.component("envoy")[0].main()
	hook := envoy.spec.Lifecycle.PreStop.Exec.Command
	delayed := start(t, "the hook", envoy.command(append(slices.Clone(hook), "--delay=1h")...))
	eventually(t, func() error { return failure(envoy.run(envoy.spec.ReadinessProbe), "Envoy is still ready") })
	check(t, v.visit("/"))
	delayed.Kill()

	v.expectDrain(envoy.box, hook, slow)
	envoy.await(envoy.spec.LivenessProbe)
	envoy.await(envoy.spec.Lifecycle.PreStop) // as it is rendered
	envoy.stop()
	expectError(t, envoy.run(envoy.spec.LivenessProbe), "this Envoy is not live")
	expectError(t, envoy.run(envoy.spec.Lifecycle.PreStop), "does not answer")
}

func containsAll(text string, parts ...string) bool {
	return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(text, part) })
}

func TestAPoolOfRoutersServesADomain(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.install(pooled.set(loopbackOrigins, "shard.replicas=1", "envoy.replicas=1"))
	o := c.up()
	o.addSite()
	o.run("domain add " + domain + " --site acme/web --verified")
	visitor{addr: c.front(), roots: o.localRoots()}.await(t)
	for _, p := range c.component("router") {
		p.main().stop()
	}
}

func TestTheCloudExampleCertifiesAndServesADomain(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	dns := dnstest.New(t)
	dns.Set("*.edge.platform.example", "A 127.0.0.1")
	ca := acmetest.New(t, acmetest.Config{DNS: dns.Addr, RequireEAB: true})
	directory := must(url.Parse(ca.Directory))(t)
	c.secrets["acme"] = secret{"ca.crt": must(os.ReadFile(ca.TLSRootFile))(t), "key": []byte(ca.EABKey)}
	collector := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	t.Cleanup(collector.Close)
	c.outside["ca.test"], c.outside["resolver.test:53"] = directory.Host, dns.Addr.String()
	c.outside["otel-collector.monitoring:4318"] = collector.Listener.Addr().String()
	c.provideEtcd()

	const resolver = "extraArgs={--dns-addr=resolver.test:53}"
	c.install(cloud.set(loopbackOrigins, "envoy.replicas=1", "shard."+resolver, "router."+resolver,
		"acme.directory=https://ca.test"+directory.Path, "acme.caSecret=acme", "acme.eab.secret=acme", "acme.eab.keyID="+ca.EABKeyID))
	var servers []netip.AddrPort
	for _, addr := range c.resolve(nil, "", "shingle-dns:53") {
		servers = append(servers, netip.MustParseAddrPort(addr))
	}
	dns.Delegate("acme.platform.example", servers...)
	o := c.up()
	o.addSite()

	// The name leads nowhere, so only DNS-01 can get it a certificate.
	dns.Set(domain, "TXT parked")
	var d shinglev1.Domain
	o.run("domain add " + domain + " --site acme/web")
	check(t, protojson.Unmarshal([]byte(o.run("domain get "+domain+" -o json")), &d))
	for _, record := range d.GetDnsRecords() {
		if record.GetPurpose() != shinglev1.DnsRecord_TRAFFIC {
			dns.Set(record.GetName(), record.GetType()+" "+record.GetValue())
		}
	}
	o.run("domain check " + domain)
	v := visitor{addr: c.front(), roots: ca.Roots, behind: "198.51.100.7"}
	v.await(t)
	c.component("envoy")[0].expectMetrics()
	v.behind = ""
	check(t, failure(v.visit("/"), "a visit with no PROXY header is served"))
}

// provideEtcd stands in for the example's etcd, which has a CA of its own and wants a
// client certificate.
func (c *cluster) provideEtcd() {
	dir := c.t.TempDir()
	must(pki.Issue(dir, pki.Request{Now: time.Now(), Lifetime: time.Hour}))(c.t)
	c.giveFiles("etcd-client", dir+"/shard")
	addr := startEtcd(c.t, pki.Security{Identity: must(pki.Load(dir+"/shard", slog.New(slog.DiscardHandler)))(c.t)})
	for _, member := range []string{"etcd-0", "etcd-1", "etcd-2"} {
		c.outside[member+".platform.example:2379"] = addr
	}
}
