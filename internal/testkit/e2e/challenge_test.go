package e2e

import (
	"cmp"
	"context"
	"io"
	"net"
	"net/http"
	"os/exec"
	"strings"
	"testing"
	"time"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/acme/challenge"
	"github.com/shingle-proxy/shingle/internal/acme/challenge/present"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/internal/testkit/harness"
)

// plain makes a GET on the HTTP port for target, which is a Host and a path.
func (e *edge) plain(target string) page {
	e.t.Helper()
	host, path, _ := strings.Cut(target, "/")
	req := must(http.NewRequestWithContext(patient(e.t), http.MethodGet, "http://"+e.envoy.HTTP.String()+"/"+path, nil))(e.t)
	req.Host, req.Close = host, true
	req.Header.Set("X-Forwarded-Proto", "https")
	resp, err := http.DefaultTransport.RoundTrip(req)
	check(e.t, err)
	defer resp.Body.Close()
	return page{resp.StatusCode, resp.Proto, resp.Header, string(must(io.ReadAll(resp.Body))(e.t))}
}

func (e *edge) expectPlain(target, want string) {
	e.t.Helper()
	if got := e.plain(target); got.String() != want {
		e.t.Errorf("GET http://%s: got %s, want %s", target, got, want)
	}
}

// A laterWrite lets a test present answers. The API waits for no change to them, but a
// router that has a later write has that too.
type laterWrite struct{ *rig }

func (r laterWrite) Wait(_ context.Context, change model.Change) error {
	r.run("tenant update acme --wait --display-name " + change.Position.String())
	return nil
}

const redirectEverything = "routes: [{redirect: {hostname: elsewhere.test}}]"

func TestChallengesAreAnsweredThroughAnyEnvoyAheadOfATenantsRules(t *testing.T) {
	r := newRig(t)
	other := r.grow(1)[1]
	relayXDS := must(harness.FreeAddr())(t).String()
	relay := must(harness.Start(exec.Command(shingleBinary,
		"router", "--shards", r.shard.Link.String(), "--xds-addr", relayXDS, "--allow-origins", "127.0.0.0/8")))(t)
	t.Cleanup(func() { check(t, relay.Stop()) })
	nobody := must(harness.FreeAddr())(t).String()
	e := r.newEdge("three", strings.Join([]string{other.XDS.String(), relayXDS, nobody}, ","))
	check(t, relay.Await(patient(t), harness.ReadyLine, 1))

	r.run("site put acme/moved -f " + writeFile(t, redirectEverything))
	r.serve("acme/moved", "moved.acme.test")
	r.serveOwn("shop.acme.test", "web")
	presenter := present.New(r.store.Store, laterWrite{r})
	put := func(name, token, body string) challenge.Answer {
		answer := challenge.HTTP01(hostname.MustParse(name), token, body)
		check(t, presenter.Present(patient(t), answer))
		return answer
	}

	// Each request goes to the next of the Envoy's servers, one of which is not there.
	for _, token := range numbered("token%d", 6) {
		put("new.acme.test", token, token+".account")
		e.expectPlain("New.acme.test.:80"+model.ChallengePath+token, token+".account")
		r.expectPlain("new.acme.test"+model.ChallengePath+token+"?from=cdn", token+".account")
	}
	e.expectPlain("shop.acme.test"+model.ChallengePath+"token0", "308")
	e.expectPlain("new.acme.test"+model.ChallengePath+"unknown", "404")
	e.expectPlain("new.acme.test/.well-known/acme-challenge", "404")

	// Over HTTPS, the request that loads a host is answered too.
	answer := put("moved.acme.test", "t", "t.imported")
	for _, protocol := range []string{http1, http2} {
		e.open("moved.acme.test", protocol).expect("moved.acme.test"+model.ChallengePath+"t", "t.imported")
	}
	e.open("shop.acme.test", http2).expect("shop.acme.test"+model.ChallengePath+"t", "web")
	put("shop.acme.test", "t", "t.sibling")
	r.open("moved.acme.test", http2).expect("shop.acme.test"+model.ChallengePath+"t", "t.sibling")

	probe := must(presenter.Probe(patient(t), hostname.MustParse("shop.acme.test")))(t)
	secure := must(e.open("shop.acme.test", http2).do(http.MethodGet, "shop.acme.test"+probe.Path(), nil))(t)
	if overHTTPS, ok := probe.Verify([]byte(secure.body)); !ok || !overHTTPS {
		t.Errorf("a probe over HTTPS got %s", secure)
	}
	plain := e.plain("shop.acme.test" + probe.Path())
	if overHTTPS, ok := probe.Verify([]byte(plain.body)); !ok || overHTTPS || plain.header.Get("Cache-Control") != "no-store" {
		t.Errorf("a probe over HTTP got %s with %v", plain, plain.header)
	}
	if _, ok := probe.Verify([]byte(e.plain("moved.acme.test" + probe.Path()).body)); ok {
		t.Error("the reply for one name passes for another")
	}

	r.run("tenant suspend acme --wait")
	e.open("moved.acme.test", http2).expect("moved.acme.test"+model.ChallengePath+"t", "t.imported")
	e.open("moved.acme.test", http2).expect("moved.acme.test"+model.ChallengePath+"unknown", "403")

	check(t, relay.Freeze())
	eventually(t, "Envoy has tried the frozen relay, and given up by its own timer", func() bool {
		e.expectPlain("moved.acme.test"+model.ChallengePath+"t", "t.imported")
		return e.stat("cluster.shingle-challenges.upstream_rq_per_try_timeout") > 0
	})
	check(t, relay.Thaw())

	check(t, presenter.Clear(patient(t), answer))
	eventually(t, "the answer is gone", func() bool {
		return r.plain("moved.acme.test"+model.ChallengePath+"t").status == http.StatusPermanentRedirect
	})

	// Requests that pile up meet a limit of their own, and not the stream's.
	r.xds.SetDelay(time.Minute)
	for range 300 {
		conn := must(net.Dial("tcp", r.envoy.HTTP.String()))(t)
		defer conn.Close()
		must(io.WriteString(conn, "GET "+model.ChallengePath+"t HTTP/1.1\r\nHost: new.acme.test\r\n\r\n"))(t)
	}
	eventually(t, "some are turned away", func() bool {
		return r.stat("cluster.shingle-challenges.upstream_rq_pending_overflow")+r.stat("cluster.shingle-challenges.upstream_rq_active_overflow") > 0
	})
	r.xds.SetDelay(0)

	// With nobody to ask, HTTP says so, and HTTPS leaves it to the site.
	r.xds.Cut()
	r.expectPlain("moved.acme.test"+model.ChallengePath+"t", "503")
	r.open(bystanderName, http2).expect(bystanderName+model.ChallengePath+"t", "bystander")
	r.xds.Restore()
}

// A CA follows redirects, from the HTTP port too.
func TestTheTargetOfARedirectCannotAnswerADomainsChallenges(t *testing.T) {
	r := newRig(t)
	r.edit("web", `
origins: {app: {url: %q}}
routes:
  - {match: {prefix: /.well-known/acme-challenge/cdn-}, redirect: {hostname: cdn.test}}
  - {match: {regex: ".*moved"}, redirect: {url: "https://elsewhere.test/"}}
  - origin: app
`, newOrigin(t, "web").URL)
	r.serve("acme/web", "www.acme.test")
	r.run("domain add old.acme.test --tenant acme --redirect elsewhere.test --verified --wait")
	for target, want := range map[string]string{
		"old.acme.test/a": "308",
		"old.acme.test" + model.ChallengePath + "t":     "404",
		"old.acme.test/" + model.ChallengePath + "t":    "404",
		"www.acme.test/moved":                           "308",
		"www.acme.test" + model.ChallengePath + "moved": "web",
		"www.acme.test" + model.ChallengePath + "cdn-t": "308",
	} {
		name, _, _ := strings.Cut(target, "/")
		got := r.open(name, http1).expect(target, want)
		if e := r.explain(&shinglev1.ExplainUrlRequest{Url: target}); cmp.Or(int(e.GetStatus()), http.StatusOK) != got.status {
			t.Errorf("%s: Envoy answers %d, and explain says %s", target, got.status, e.GetSummary())
		}
	}
}
