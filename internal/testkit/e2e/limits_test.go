package e2e

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"
)

// passes returns how many of some requests an origin answers, and checks that the rest get 429.
func (e *edge) passes(requests int, next func(i int) (door, string, ask)) (passed int) {
	e.t.Helper()
	for i := range requests {
		got := e.send(next(i))
		wait, _ := strconv.Atoi(got.header.Get("Retry-After"))
		if got.status == http.StatusOK {
			passed++
		} else if got.status != http.StatusTooManyRequests || wait < 1 || wait > 3600 {
			e.t.Errorf("request %d got %s with Retry-After %q", i, got, got.header.Get("Retry-After"))
		}
	}
	return passed
}

func TestRateLimitsAreExactOverDoorsSitesEditsAndNeighboursLoads(t *testing.T) {
	r := newPolicyRig(t)
	r.site("acme/other", newOrigin(t, "other"))
	r.serve("acme/other", "other.acme.test", "other.apps.test")
	r.serve("acme/web", "own.apps.test", "visitors.acme.test")
	r.serve("bystander/web", "*.bystander.test")
	r.put("--deployment", "plain_http: true")
	want := func(what string, got, want int) {
		t.Helper()
		if got != want {
			t.Errorf("%s let %d requests through, want %d", what, got, want)
		}
	}

	r.put("--domain own.apps.test", "rate_limit: {total: 5/h}")
	want("a domain's limit", r.passes(24, func(i int) (door, string, ask) {
		d := doors[i%len(doors)]
		d.parent = "apps.test"
		r.expect(fmt.Sprintf("n%d.bystander.test", i), "bystander")
		switch i {
		case 8:
			r.site("acme/web", newOrigin(t, "web"))
		case 16:
			r.put("--domain own.apps.test", "rate_limit: {total: 5/h}\nmax_body: 1MB")
		}
		return d, "own.apps.test", ask{}
	}), 5)

	r.put("--domain visitors.acme.test", "rate_limit: {per_ip: 2/h, total: 9/h}")
	for _, tc := range []struct {
		from string
		want int
	}{{german, 2}, {french, 2}, {"2001:db8:1::%d", 2}, {"::ffff:192.0.2.1", 2}, {"::ffff:192.0.2.2", 1}} {
		want("the limit on "+tc.from, r.passes(6, func(i int) (door, string, ask) {
			return doors[i%3], "visitors.acme.test", ask{from: strings.Replace(tc.from, "%d", fmt.Sprint(i+1), 1)}
		}), tc.want)
	}

	r.put("--site acme/other", "rate_limit: {per_hostname: 3/h}")
	for _, name := range []string{"other.acme.test", "other.apps.test"} {
		want("the limit on "+name, r.passes(5, func(i int) (door, string, ask) { return plainDoor, strings.ToUpper(name[:i]) + name[i:], ask{} }), 3)
	}
	r.run("policy delete --wait --site acme/other")

	r.put("--tenant acme", "rate_limit: {total: 7/h}")
	want("a tenant's limit", r.passes(20, func(i int) (door, string, ask) {
		return doors[i%5], []string{fmt.Sprintf("n%d.acme.test", i), "other.acme.test"}[i%2], ask{}
	}), 7)
	if got := r.send(mainDoor, "www.acme.test", ask{method: http.MethodPost}.with("Content-Type: application/grpc")).header; got.Get("Grpc-Status") != "8" {
		t.Errorf("a gRPC call gets %v", got)
	}
}

func TestTheDeploymentsLimitsCountEachTenantApart(t *testing.T) {
	r := newPolicyRig(t)
	r.run("tenant create beta")
	r.run("site put acme/web --shared --wait")
	r.serve("acme/web --tenant beta", "beta.apps.test")
	r.put("--site acme/web", "rate_limit: {per_ip: 2/h, per_tenant: 3/h}")
	for _, name := range []string{"door.apps.test", "beta.apps.test"} {
		for from, want := range []int{2, 1, 0} {
			if got := r.passes(4, func(int) (door, string, ask) { return mainDoor, name, ask{from: fmt.Sprint("192.0.2.", from)} }); got != want {
				t.Errorf("visitor %d of %s passed %d times, want %d", from, name, got, want)
			}
		}
	}
}

func TestALimitThatOnlyCountsMarksWhatItWouldRefuse(t *testing.T) {
	r := newPolicyRig(t)
	r.put("--tenant acme", "rate_limit: {per_ip: 1/h, count_only: true}")
	for _, want := range []string{"", "tenant.per_ip"} {
		if got := r.gets(mainDoor, "www.acme.test", ask{}, "web").header.Get("Got-X-Shingle-Over-Limit"); got != want {
			t.Errorf("the origin is told %q, want %q", got, want)
		}
	}
	if n := r.stat("limits.http_local_rate_limit.rate_limited"); n != 1 {
		t.Errorf("Envoy has counted %d", n)
	}
}

func TestACapHoldsATenantsConcurrentRequestsToASharedOrigin(t *testing.T) {
	const limit = 3
	r := newPolicyRig(t)
	arrived, release := make(chan struct{}, 2*limit), make(chan struct{})
	slow := newOrigin(t, "slow")
	slow.Config.Handler = http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if req.URL.Path == "/slow" {
			arrived <- struct{}{}
			<-release
		}
		fmt.Fprint(w, "slow")
	})
	r.site("acme/web", slow)
	r.run("tenant create beta")
	r.run("site put acme/web --shared --wait")
	r.serve("acme/web --tenant beta", "beta.apps.test")
	r.serve("acme/web", "own.acme.test")
	r.put("--domain own.acme.test", "max_body: 1MB")
	r.put("--deployment", fmt.Sprint("max_concurrent_requests: ", limit))

	var group sync.WaitGroup
	for i := range limit {
		group.Go(func() { r.gets(mainDoor, fmt.Sprintf("n%d.acme.test", i), ask{path: "/slow"}, "slow") })
		<-arrived
	}
	for _, name := range []string{"door.apps.test", "own.acme.test"} {
		if got := r.gets(mainDoor, name, ask{}, "503").header.Get("X-Shingle-Error"); got != "busy" {
			t.Errorf("the cause is %q", got)
		}
		r.gets(mainDoor, "beta.apps.test", ask{}, "slow")
	}
	close(release)
	group.Wait()
	eventually(t, "there is room again", func() bool { return r.visit("own.acme.test") == "slow" })
}
