//go:build cluster

package cluster

import (
	"flag"
	"fmt"
	"testing"
)

var chartVersion = flag.String("chart", string(thisVersion), `"last" puts the last release through TestLife`)

// forEachSet runs a test with the default values and with the trial's.
func forEachSet(t *testing.T, v version, test func(*testing.T, *scenario)) {
	t.Helper()
	for name, prepare := range map[string]func(*testing.T, version) *release{"defaults": withDefaults, "trial": asTrial} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := prepare(t, v)
			r.install(t)
			test(t, &scenario{release: r, traffic: newTraffic(t, r)})
		})
	}
}

// Any step can be run without those before it, as in -run Life/trial/evictions.
func TestLife(t *testing.T) {
	t.Parallel()
	forEachSet(t, version(*chartVersion), func(t *testing.T, s *scenario) {
		t.Helper()
		s.step(t, "install", s.expectAddressAndStats)
		s.step(t, "shard rollout", func(t *testing.T) {
			t.Helper()
			s.restart(t, "statefulset/shingle-shard")
		})
		s.step(t, "envoy rollout", func(t *testing.T) {
			t.Helper()
			s.restart(t, "deployment/shingle-envoy")
		})
		s.step(t, "evictions", func(t *testing.T) {
			t.Helper()
			s.evictInTurn(t, "shard", "envoy", "etcd")
		})
		s.step(t, "backup and restore", s.backUpAndRestore)
		s.step(t, "pool of routers", func(t *testing.T) {
			t.Helper()
			s.changeMode(t, "deployment")
			s.evictInTurn(t, "router", "shard")
		})
		s.step(t, "sidecar routers", func(t *testing.T) {
			t.Helper()
			s.changeMode(t, "sidecar")
			s.evictInTurn(t, "shard")
		})
		s.step(t, "no routers", func(t *testing.T) {
			t.Helper()
			s.changeMode(t, "none")
		})
	})
}

// These steps are here and not in TestLife so that the two take about as long.
func TestUpgrade(t *testing.T) {
	t.Parallel()
	forEachSet(t, lastVersion, func(t *testing.T, s *scenario) {
		t.Helper()
		s.version = thisVersion
		s.step(t, "upgrade", func(t *testing.T) {
			t.Helper()
			s.helm(t)
		})
		s.step(t, "evictions without etcd", s.evictWithoutEtcd)
		s.step(t, "autoscaling", s.scaleOutAndIn)
		t.Run("last envoys of a node", s.loseLastEnvoys)
	})
}

// A scenario is a release under traffic.
type scenario struct {
	*release
	traffic *traffic
	steps   int
}

// step does something under traffic, until the release has settled. Waits must then succeed, and be true.
func (s *scenario) step(t *testing.T, name string, do func(*testing.T)) {
	t.Helper()
	t.Run(name, func(t *testing.T) {
		s.traffic.during(t, func() {
			do(t)
			s.settle(t)
			s.steps++
			s.expectTrueWaits(t, fmt.Sprintf("step-%d.acme.test", s.steps))
		})
	})
}

func (s *scenario) expectTrueWaits(t *testing.T, name string) {
	t.Helper()
	const visits = 10 // to meet each Envoy, most times
	s.shingle(t, "domain add "+name+" --site acme/web --verified --wait")
	for range visits {
		must(s.traffic.visit(name))(t)
	}
	s.shingle(t, "domain delete "+name+" --wait")
	for range visits {
		if _, err := s.traffic.visit(name); err == nil {
			t.Fatalf("%s is served after a wait for its deletion", name)
		}
	}
}
