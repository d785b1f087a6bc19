package e2e

import (
	"net/http"
	"net/netip"
	"syscall"
	"testing"

	healthpb "google.golang.org/grpc/health/grpc_health_v1"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/testkit/harness"
	"github.com/shingle-proxy/shingle/internal/util/wake"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/membership"
	"github.com/shingle-proxy/shingle/store/storetest"
)

// statusOf returns the status of a page, or 0 if there is no reply.
func statusOf(t *testing.T, addr netip.AddrPort, path string) int {
	t.Helper()
	resp, err := http.DefaultClient.Do(must(http.NewRequestWithContext(patient(t), http.MethodGet, "http://"+addr.String()+path, nil))(t))
	if err != nil {
		return 0
	}
	resp.Body.Close()
	return resp.StatusCode
}

func TestAShardFailsItsHealthCheckWhileItHandsOver(t *testing.T) {
	t.Parallel()
	r := &rig{t: t, store: storetest.New(t)}
	health, profiles := must(harness.FreeAddr())(t), must(harness.FreeAddr())(t)
	s := r.newShard("--health-addr", health.String(), "--pprof-addr", profiles.String(), "--handover-timeout", "1h")
	for _, page := range []struct {
		addr netip.AddrPort
		path string
		want int
	}{{health, "/healthz", 200}, {health, "/livez", 200}, {profiles, "/debug/pprof/heap", 200}, {health, "/debug/pprof/heap", 404}, {s.Metrics, "/debug/pprof/heap", 404}} {
		if got := statusOf(t, page.addr, page.path); got != page.want {
			t.Errorf("%+v: got %d", page, got)
		}
	}

	// The shard stays for as long as the only other member is alive and has loaded nothing.
	const alive = "cluster/alive/slow"
	r.store.PutRaw(t, alive, "")
	r.store.Write(t, func(tx *store.Tx) error {
		roster, _, err := membership.Roster(tx)
		if err != nil {
			return err
		}
		return membership.PutRoster(tx, &model.Roster{Members: append(roster.GetMembers(), &model.Member{Id: "slow", State: shinglev1.Shard_ACTIVE})})
	})
	check(t, syscall.Kill(s.PID(), syscall.SIGTERM))
	eventually(t, "the shard says that it is leaving", func() bool { return statusOf(t, health, "/healthz") == http.StatusServiceUnavailable })
	eventually(t, "its API says so too", func() bool {
		reply := must(healthpb.NewHealthClient(s.api).Check(patient(t), new(healthpb.HealthCheckRequest)))(t)
		return reply.GetStatus() == healthpb.HealthCheckResponse_NOT_SERVING
	})
	if got := statusOf(t, health, "/livez"); got != http.StatusOK {
		t.Errorf("while it leaves, /livez is %d", got)
	}

	must(r.store.Etcd.Delete(t.Context(), store.DefaultPrefix+"/v1/"+alive))(t)
	eventually(t, "the shard ends", func() bool { return wake.Closed(s.Done()) })
}
