package e2e

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/envoy/render"
)

// exitRejected is the CLI's code for a write that an Envoy rejected.
const exitRejected = 8

// rawSite returns a site file whose raw field sets a header to a format string. Only Envoy
// knows which commands there are.
func rawSite(t *testing.T, o *origin, format string) string {
	t.Helper()
	return writeFile(t, fmt.Sprintf("origins: {app: {url: %q}}\nenvoy: {response_headers_to_add: [{header: {key: raw, value: %q}}]}", o.URL, format))
}

// rejections returns how many responses Envoys have rejected since the shard last started.
func (s *shard) rejections() int { return strings.Count(s.Log.String(), "Envoy rejected a response") }

func (s *shard) metrics() string {
	s.t.Helper()
	req := must(http.NewRequestWithContext(patient(s.t), http.MethodGet, "http://"+s.Metrics.String()+"/metrics", nil))(s.t)
	resp := must(http.DefaultClient.Do(req))(s.t) //nolint:bodyclose // On the next line.
	defer resp.Body.Close()
	return string(must(io.ReadAll(resp.Body))(s.t))
}

func contains(t *testing.T, what, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%s lacks %q:\n%s", what, part, tail(text))
		}
	}
}

func TestARejectedVersionIsTracedAndTheLastGoodOneKeepsServing(t *testing.T) {
	r := newRig(t)
	good, bad, names := newOrigin(t, "good"), newOrigin(t, "bad"), numbered("d%d.acme.test", 20)
	r.run("domain add *.acme.test --tenant acme --certificate-only --verified --wait")
	r.run("site put acme/web --wait -f", rawSite(t, good, "%PROTOCOL%"))
	r.addBatch("web", names)
	contains(t, "the status of a version that no Envoy has had", r.run("site status acme/web"), "untried")
	expect := func(e *edge, want string) {
		t.Helper()
		for _, name := range names {
			e.expect(name, want)
		}
	}
	expect(r.edge, "good")
	contains(t, "the status after the first visit", r.run("site status acme/web"), "good")
	stop := r.traffic(names[0], "good")

	for i, command := range []string{"FIRST_MISTAKE", "SECOND_MISTAKE"} {
		version := fmt.Sprintf("version %d", i+2)
		contains(t, "the wait", r.refuse(exitRejected, command, "site put acme/web --wait -f", rawSite(t, bad, "%"+command+"%")), version, "first")
		expect(r.edge, "good")
		for _, show := range []string{"site status acme/web", "site get acme/web", "domain status " + names[1], "domain get " + names[1]} {
			contains(t, show, r.run(show), command)
		}
		contains(t, "the metrics", r.shard.metrics(), fmt.Sprintf(`shingle_rejections_total{kind="site"} %d`, i+1), command)
		if log := r.shard.Log.String(); strings.Count(log, command) != 1 {
			t.Errorf("want one line with %s in the log:\n%s", command, tail(log))
		}
		if n := r.shard.rejections(); n != i+1 {
			t.Errorf("Envoy has rejected %d responses, want %d", n, i+1)
		}
	}

	// Nothing of Shingle is left but etcd.
	r.shard.Kill()
	r.shard.loseCopy()
	r.shard.start()
	r.shard.await("Envoy connected")
	fresh := r.newEdge("fresh", r.xds.Addr())
	expect(fresh, "good")
	expect(r.edge, "good")
	if n := r.shard.rejections(); n > 0 || bad.requests.Load() > 0 {
		t.Errorf("the Envoys have rejected %d more responses, and the bad versions' origin has had %d requests", n, bad.requests.Load())
	}
	stop()

	contains(t, "the history", r.run("site history acme/web"), "rejected", "good")
	contains(t, "the diff", r.run("site diff acme/web --from 1 --to 3"), "%PROTOCOL%", "SECOND_MISTAKE")
	r.run("site rollback acme/web --wait")
	if got := r.open(names[0], http2).expect(names[0], "good").header.Get("Raw"); got != "HTTP/2" {
		t.Errorf("after the rollback the raw header is %q", got)
	}

	// A version that a wait has seen accepted is what the very next edit falls back on.
	r.run("site put acme/web --wait -f", rawSite(t, newOrigin(t, "better"), "%PROTOCOL%!"))
	r.refuse(exitRejected, "THIRD_MISTAKE", "site put acme/web --wait -f", rawSite(t, bad, "%THIRD_MISTAKE%"))
	expect(r.edge, "better")
	expect(r.newEdge("last", r.xds.Addr()), "better")
	r.refuse(exitRejected, "version 7", "site rollback acme/web --to 6 --wait")

	// For this kind of mistake Envoy quotes the whole host, and gives its reason last.
	r.refuse(exitRejected, "value length must be at least 1", "site put acme/web --wait -f", writeFile(t, fmt.Sprintf(
		"origins: {app: {url: %q}}\nrequest_headers: {set: {key: hunter2}}\nenvoy: {response_headers_to_add: [{header: {key: ''}}]}", bad.URL)))
	if text := r.shard.Log.String() + r.shard.metrics(); strings.Contains(text, "hunter2") {
		t.Error("a header's value is in the log or the metrics")
	}
}

func TestAnOddEnvoyFallsBackAloneAndIsNotAskedAgain(t *testing.T) {
	const name = "shop.acme.test"
	r := newRig(t)
	r.serveOwn(name, "web")
	m := newMockEnvoy(t, r.shard.XDS)
	m.handshake(name)
	eventually(t, "the mock has the stub", func() bool { return m.sent()["b0/"+name] > 0 })
	file := rawSite(t, newOrigin(t, "new"), "%KNOWN_TO_THE_MOCK%")
	r.run("site put acme/web --wait -f", file)

	r.expect(name, "web")
	r.refuse(exitRejected, "KNOWN_TO_THE_MOCK", "site put acme/web --wait -f", file)
	for resource, n := range m.sent() {
		if render.IsSiteTable(resource) && n != 1+2 {
			t.Errorf("the mock has been sent %s %d times, want its scope, the old version and the new", resource, n)
		}
	}

	other := r.grow(1)[1]
	r.xds.Retarget(other.XDS.String())
	defer r.xds.Retarget(r.shard.XDS.String())
	r.xds.Cut()
	r.xds.Restore()
	other.await("Envoy rejected a record")
	r.expect(name, "web")
	if n := other.rejections(); n > 0 {
		t.Errorf("after a reconnect to another shard, Envoy rejected %d responses", n)
	}
}

func TestBadSitesThatLoadTogetherAnswer503AndHoldUpNoNeighbour(t *testing.T) {
	r := newRig(t)
	r.run("domain add *.acme.test --tenant acme --certificate-only --verified --wait")
	o, want := newOrigin(t, "served"), make(map[string]string)
	for i, site := range numbered("s%d", 12) {
		format, name := "fine", site+".acme.test"
		want[name] = "served"
		if i%3 == 0 {
			format, want[name] = fmt.Sprintf("%%MISTAKE_%d%%", i), "503"
		}
		r.run("site put acme/"+site+" -f", rawSite(t, o, format))
		r.addBatch(site, []string{name})
	}

	// One connection, so one table. The requests park until Shingle hears of them all at once.
	r.serveOwn("door.acme.test", "door")
	b := r.open("door.acme.test", http2)
	b.expect("door.acme.test", "door")
	before := r.stat("http.https.downstream_rq_total")
	r.xds.Hold()
	var group sync.WaitGroup
	for name, answer := range want {
		group.Go(func() { b.expect(name, answer) })
	}
	eventually(t, "the requests are parked", func() bool {
		return r.stat("http.https.downstream_rq_active") >= len(want) && r.stat("http.https.downstream_rq_total") >= before+len(want)
	})
	r.xds.Release()
	group.Wait()

	for i, site := range numbered("s%d", 12) {
		r.expect(site+".acme.test", want[site+".acme.test"])
		status := r.run("site status acme/" + site)
		if mine := strings.Contains(status, fmt.Sprintf("MISTAKE_%d", i)); mine != (i%3 == 0) || strings.Contains(status, "MISTAKE") != mine {
			t.Errorf("the status of %s:\n%s", site, status)
		}
	}
	r.refuse(exitRejected, "MISTAKE_0", "domain add late.acme.test --site acme/s0 --wait")
	if n := r.shard.rejections(); n != 4 {
		t.Errorf("Envoy has rejected %d responses, want one for each bad site", n)
	}
	r.site("acme/s0", newOrigin(t, "mended"))
	b.expect("s0.acme.test", "mended")
}

func TestWhatAMockRefusesShowsOnItsDomainAndIsNotSentAgain(t *testing.T) {
	r := newRig(t)
	r.site("acme/web", newOrigin(t, "web"))
	r.serve("acme/web", "a.acme.test", "b.acme.test", "c.acme.test")
	m := newMockEnvoy(t, r.shard.XDS, "a.acme.test", "b0/b.acme.test")
	m.handshake("a.acme.test", "b.acme.test", "c.acme.test")

	get := func(name string) *shinglev1.Domain {
		return must(r.api.GetDomain(patient(t), &shinglev1.GetDomainRequest{Name: "tenants/acme/domains/" + name}))(t)
	}
	for _, name := range []string{"a.acme.test", "b.acme.test"} {
		eventually(t, name+" shows the refusal", func() bool { return get(name).GetRejection() != nil })
		contains(t, "the status", r.run("domain status "+name), "rejected", "no good", "mock")
	}
	r.run("domain update c.acme.test --metadata plan=gold --wait")
	if rejection := get("c.acme.test").GetRejection(); rejection != nil {
		t.Errorf("a neighbour on the same site shows %v", rejection)
	}
	m.handshake("a.acme.test")
	r.refuse(exitRejected, "no good", "domain update a.acme.test --metadata plan=gold --wait")
	if sent := m.sent(); sent["a.acme.test"] != 1 || sent["b0/c.acme.test"] < 2 {
		t.Errorf("the mock was sent %v", sent)
	}
	r.expect("a.acme.test", "web")
}

func TestASuspendedTenantsDomainsAnswerAFixedStatus(t *testing.T) {
	r := newRig(t)
	r.serveOwn("shop.acme.test", "web")
	r.serve("acme/web", "cold.acme.test")
	r.run("domain add acme.test --tenant acme --redirect shop.acme.test --verified --wait")
	b := r.open("shop.acme.test", http2)
	b.expect("shop.acme.test", "web")
	r.expect("acme.test", "308")

	r.run("tenant suspend acme --status 402 --wait")
	b.expect("shop.acme.test", "402")
	for _, name := range []string{"shop.acme.test", "cold.acme.test", "acme.test"} {
		r.expect(name, "402")
	}
	r.run("tenant resume acme --wait")
	b.expect("shop.acme.test", "web")
	r.expect("cold.acme.test", "web")
}
