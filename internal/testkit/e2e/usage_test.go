package e2e

import (
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/testing/protocmp"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/testkit/harness"
	"github.com/shingle-proxy/shingle/internal/util/wake"
)

// A usageRig is a rig with PostgreSQL, whose edge reports often. The site acme/web answers with three bytes.
type usageRig struct {
	*rig
	db *harness.Postgres
}

func newUsageRig(t *testing.T) *usageRig {
	t.Helper()
	db := must(harness.StartPostgres(patient(t)))(t)
	t.Cleanup(func() { check(t, db.Close()) })
	r := &usageRig{newRig(t, "--usage-db", db.URL()), db}
	r.site("acme/web", newOrigin(t, "web"))
	r.serve("acme/web", "shop.acme.test", "*.acme.test")
	r.edge = r.countingEdge("counting")
	return r
}

func (r *usageRig) countingEdge(id string) *edge {
	return r.newEdge(id, r.xds.Addr(), "--usage-interval", "200ms", "--trusted-proxies", "127.0.0.0/8")
}

// usage asks for a period that a change of month during the test does not cut.
func (s shell) usage(flags string) *shinglev1.Usage {
	s.t.Helper()
	usage := new(shinglev1.Usage)
	if out, _, code := s.try("usage -o json --from 1h " + flags); code == 0 {
		check(s.t, protojson.Unmarshal([]byte(out), usage))
	}
	return usage
}

// awaitFigures waits until as many requests and details as wanted are stored, and then compares all but the latencies.
func (s shell) awaitFigures(flags string, want *shinglev1.Figures, ignored ...cmp.Option) (got *shinglev1.Figures) {
	s.t.Helper()
	eventually(s.t, "the figures of "+flags+" come", func() bool {
		got = s.usage(flags).GetTotal()
		return got.GetRequests() >= want.GetRequests() && got.GetDetailedRequests() >= want.GetDetailedRequests()
	})
	ignored = append(ignored, protocmp.Transform(), protocmp.IgnoreFields(want, "latency_p50_ms", "latency_p95_ms", "latency_p99_ms"))
	if diff := cmp.Diff(want, got, ignored...); diff != "" {
		s.t.Errorf("the figures of %s (-want +got):\n%s", flags, diff)
	}
	return got
}

// plainPages are the figures of n requests to acme/web.
func plainPages(n int64) *shinglev1.Figures {
	return &shinglev1.Figures{Requests: n, DetailedRequests: n, Status_2Xx: n, BytesOut: 3 * n}
}

var anyDetails = protocmp.IgnoreFields(new(shinglev1.Figures), "detailed_requests", "status_2xx")

// exactly is plainPages for a tenant whose details may have been lost.
func exactly(n int64) *shinglev1.Figures { return &shinglev1.Figures{Requests: n, BytesOut: 3 * n} }

func TestEveryRequestCountsForItsTenantAndItsDomain(t *testing.T) {
	r := newUsageRig(t)
	r.put("--domain shop.acme.test", "deny_ips: ["+french+"]")
	r.gets(mainDoor, "shop.acme.test", ask{method: http.MethodPost, body: "12345"}.with("X-Shingle-Tenant: bystander"), "web")
	r.gets(plainDoor, "SHOP.acme.test", ask{}, "308")
	denial := r.gets(mainDoor, "shop.acme.test", ask{from: french}, "403")
	for _, name := range numbered("label-%d.acme.test", 20) {
		r.expect(name, "web")
	}
	r.gets(plainDoor, "nobody.test", ask{}, "404")
	if _, err := tls.Dial("tcp", r.addr, &tls.Config{ServerName: "nobody.test"}); err == nil {
		t.Error("a name that nobody has was served")
	}

	shop := &shinglev1.Figures{
		Requests: 3, DetailedRequests: 3, BytesIn: 5, BytesOut: int64(3 + len(denial.body)), Status_2Xx: 1, Status_3Xx: 1, Status_4Xx: 1, Refused: 1,
	}
	r.awaitFigures("--domain shop.acme.test", shop)
	r.awaitFigures("--domain *.acme.test", plainPages(20))
	shop.Requests, shop.DetailedRequests, shop.Status_2Xx, shop.BytesOut = 23, 23, 21, shop.GetBytesOut()+60
	if got := r.awaitFigures("--tenant acme", shop); got.GetLatencyP99Ms() == 0 {
		t.Errorf("there is no latency in %v", got)
	}
	eventually(t, "the deployment's figures come", func() bool {
		all := r.usage("").GetTotal()
		return all.GetUnknownNames() == 2 && all.GetFailedHandshakes() == 1
	})

	own := shell{t: t, env: []string{"SHINGLE_API=" + r.shard.API.String(), "SHINGLE_TOKEN=" + strings.TrimSpace(r.run("token create --role tenant --tenant acme"))}}
	own.awaitFigures("", shop)
	own.refuse(exitDenied, "", "usage --tenant bystander")
	table := strings.Split(strings.TrimSpace(own.run("usage --from 1h --by domain -o csv")), "\n")
	if len(table) != 3 || !strings.HasPrefix(table[0], "tenant,tenant_uid,domain,requests,bytes_in,") || !strings.Contains(table[1], ",*.acme.test,20,0,60,") {
		t.Errorf("the domains are %q", table)
	}
	wantText(t, own.run("usage --from 1h"), "not yet complete", "2xx: 21, 3xx: 1, 4xx: 1")
	wantText(t, own.run("usage --step minute"), "START_TIME", "REQUESTS")
	if page := r.admin("/stats/prometheus?filter=%5E%5B%5Eb%5D"); strings.Contains(page, "billed") {
		t.Error("Prometheus would get a series for each tenant")
	}
}

func TestADomainIsBilledToEachTenantForItsTimeAndAnIDInheritsNothing(t *testing.T) {
	r := newUsageRig(t)
	r.run("tenant create globex --alert-requests 2")
	r.site("globex/web", newOrigin(t, "web"))
	r.expect("shop.acme.test", "web")
	pair := r.issue("shop.acme.test") // as it would no longer have the wildcard's
	r.run("domain update shop.acme.test --wait", r.upload(pair.ChainPEM, pair.KeyPEM)...)
	r.run("domain move shop.acme.test --to-tenant globex --site globex/web --wait")
	r.expect("shop.acme.test", "web")
	r.expect("shop.acme.test", "web")
	r.awaitFigures("--tenant acme --domain shop.acme.test", plainPages(1))
	r.awaitFigures("--tenant globex", plainPages(2))
	eventually(t, "the alert is an event", func() bool { return strings.Contains(r.run("events --resource globex"), "requests reached 2") })

	uid := must(r.api.GetTenant(patient(t), &shinglev1.GetTenantRequest{Name: "tenants/globex"}))(t).GetUid()
	r.run("tenant delete globex --force --yes --wait")
	r.run("tenant create globex")
	r.awaitFigures("--tenant globex", plainPages(0))
	r.awaitFigures("--tenant globex --tenant-uid "+uid, plainPages(2))
}

func TestTotalsAreExactThroughOutagesAndRestarts(t *testing.T) {
	r := newUsageRig(t)
	r.stopBystander()
	sent := int64(0)
	visit := func(e *edge) {
		for range 5 {
			e.expect("shop.acme.test", "web")
			sent++
		}
	}
	visit(r.edge)
	r.awaitFigures("--tenant acme", plainPages(sent))

	// An Envoy drains and ends while the database is away, and another starts from zero.
	r.db.Stop()
	visit(r.edge)
	r.shard.await("cannot store traffic figures")
	r.refuse(exitUnavailable, "still being counted", "usage")
	r.run("envoy drain --delay 0s --admin-addr " + strings.TrimPrefix(r.envoy.AdminURL(), "http://"))
	r.envoy.Stop()
	r.edge = r.countingEdge("counting")
	visit(r.edge)
	check(t, r.db.Start(patient(t)))
	r.awaitFigures("--tenant acme", plainPages(sent))

	// The shard dies with what it has not stored, and Envoy serves on without it.
	r.db.Stop()
	visit(r.edge)
	r.shard.Kill()
	visit(r.edge)
	check(t, r.db.Start(patient(t)))
	r.shard.start()
	r.shard.await(harness.ReadyLine)
	visit(r.edge)
	r.awaitFigures("--tenant acme", exactly(sent), anyDetails)
}

func TestAFailingOriginIsAProblemWithItsCauseUntilItRecovers(t *testing.T) {
	r := newUsageRig(t)
	closed := must(harness.FreeAddr())(t)
	untrusted := httptest.NewTLSServer(http.NotFoundHandler())
	defer untrusted.Close()
	faults := map[string]string{
		"refused": "http://" + closed.String(), "tls": untrusted.URL, "dns": "http://nowhere.origin.test",
		"timeout": "http://" + strings.TrimPrefix(serveRaw(t, func(conn net.Conn) { _, _ = conn.Read(make([]byte, 1<<16)); _, _ = conn.Read(make([]byte, 1)) }), "http://"),
		"reset":   "http://" + strings.TrimPrefix(serveRaw(t, func(conn net.Conn) { _, _ = conn.Read(make([]byte, 1<<16)); conn.Close() }), "http://"),
	}
	r.useDNS()
	for cause, url := range faults {
		r.run("site put acme/"+cause+" -f", writeFile(t, fmt.Sprintf("origins: {app: {url: '%s'}}\nroutes: [{origin: app, timeout: %s}]", url, map[bool]string{true: "100ms", false: "20s"}[cause == "timeout"])))
		r.serve("acme/"+cause, cause+".acme.test")
		for range 3 {
			if got := r.send(mainDoor, cause+".acme.test", ask{}); got.status < http.StatusInternalServerError {
				t.Fatalf("%s: got %s", cause, got)
			}
		}
	}
	for cause := range faults {
		eventually(t, "the site has the problem origin-"+cause, func() bool { return strings.Contains(r.run("site status acme/"+cause), "origin-"+cause) })
		wantText(t, r.run("explain "+cause+".acme.test"), "origin-"+cause)
		wantText(t, r.run("domain check "+cause+".acme.test"), "origin-"+cause)
	}
	if got := r.usage("--tenant acme").GetTotal(); got.GetStatus_5Xx() != 15 || got.GetOriginRefused()*got.GetOriginTimeout()*got.GetOriginTls()*got.GetOriginDns()*got.GetOriginReset() != 3*3*3*3*3 {
		t.Errorf("the figures are %v", got)
	}
	if healthy := r.run("domain get shop.acme.test"); strings.Contains(healthy, "origin-") {
		t.Errorf("a domain of another site has:\n%s", healthy)
	}

	// One origin comes back, and another is replaced.
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "back") })}
	listener := must(net.Listen("tcp", closed.String()))(t)
	go func() { _ = server.Serve(listener) }()
	defer server.Close()
	r.site("acme/tls", newOrigin(t, "back"))
	for _, cause := range []string{"refused", "tls"} {
		eventually(t, "the problem origin-"+cause+" ends", func() bool {
			r.visit(cause + ".acme.test")
			return !strings.Contains(r.run("site status acme/"+cause), "origin-"+cause)
		})
		events := r.run("events --resource acme/" + cause)
		if strings.Count(events, "origin-failing") != 1 || strings.Count(events, "origin-recovered") != 1 {
			t.Errorf("the events are:\n%s", events)
		}
	}
}

func TestOneMachineCountsWithNoSetUpToItsLastRequestAndBacksThatUp(t *testing.T) {
	t.Parallel()
	dir, restored, backup := t.TempDir(), t.TempDir(), filepath.Join(t.TempDir(), "all.backup")
	d := startDev(t, dir, "--usage-interval", "1m")
	d.run("tenant create acme")
	d.run("site put acme/web --origin " + newOrigin(t, "web").URL)
	d.run("domain add shop.acme.test --site acme/web --verified --wait")
	for range 4 {
		d.expect("shop.acme.test", "web")
	}
	check(t, d.Stop())

	wantText(t, d.run("store backup --data "+dir, backup), "traffic figures to "+backup+".usage")
	check(t, os.WriteFile(filepath.Join(restored, "key"), must(os.ReadFile(filepath.Join(dir, "key")))(t), 0o600))
	wantText(t, d.run("store restore --data "+restored, backup), "restored the traffic figures")
	wantText(t, d.run("store restore --replace --data "+dir, backup), "kept the folder's own traffic figures")
	startDev(t, restored).awaitFigures("--tenant acme", plainPages(4))
}

func TestAClusterWithoutADatabaseSaysSoAndCountsNothing(t *testing.T) {
	r := newRig(t)
	r.refuse(exitConflict, "traffic figures are off", "usage")
	if dump := r.admin("/config_dump?resource=dynamic_listeners"); strings.Contains(dump, "billed") {
		t.Error("Envoy counts for nobody")
	}
}

func TestAReloadLosesNoCount(t *testing.T) {
	t.Parallel()
	const name = "shop.globex.test"
	s := newService(t)
	s.set("allow-origins", "[127.0.0.1]")
	s.set("edge-ips", "[127.0.0.1]")
	s.set("acme-agree-terms", "true")
	s.dns.Set(name, "A 127.0.0.1")
	s.env = append(s.env, "SHINGLE_USAGE_INTERVAL=200ms")
	d := s.start()
	d.run("tenant create globex")
	d.run("site put globex/web --origin " + newOrigin(t, "web").URL)
	d.run("domain add " + name + " --verified --site globex/web")
	eventually(t, "the domain is served", func() bool { return d.visit(name) == "web" })

	reloaded := make(chan struct{})
	go func() {
		defer close(reloaded)
		if _, stderr, code := (shell{t, s.env}).try("", s.reload...); code != 0 {
			t.Errorf("the reload failed: %s", stderr)
		}
	}()
	sent := int64(1)
	for after := 0; after < 20 && sent < 50_000; sent++ {
		if d.expect(name, "web"); wake.Closed(reloaded) {
			after++
		}
	}
	<-reloaded
	d.awaitFigures("--tenant globex", exactly(sent), anyDetails)
}
