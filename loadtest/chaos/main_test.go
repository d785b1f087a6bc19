package main

import (
	"errors"
	"io"
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/shingle-proxy/shingle/internal/envoy/envoyproc/envoytest"
	"github.com/shingle-proxy/shingle/internal/testkit/harness"
)

func TestMain(m *testing.M) {
	if os.Getenv(etcdEnv) != "" {
		main()
		return
	}
	m.Run()
}

// runs fails the test unless a run passes. The run checks its targets itself.
func runs(t *testing.T, args ...string) {
	t.Helper()
	shingle, err := harness.Build(t.Context(), t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	if err := run(t.Context(), append(args, "-shingle", shingle, "-envoy", envoytest.Path(t)), t.Output(), t.Output()); err != nil {
		t.Fatal(err)
	}
}

func TestAShortRunMeetsItsTargets(t *testing.T) {
	runs(t, "-faults", "scale,kill,etcd-down,shards-down")
}

// Seed 15 has found a damaged key that looked absent, and seed 21 a doctor that was content too soon.
func TestAFewTrialsTellTheTruth(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("trials need Linux")
	}
	runs(t, "-scripts", "forgotten-rewind", "-seeds", "1,15,21")
}

func TestAnUnknownFaultIsRefused(t *testing.T) {
	err := run(t.Context(), []string{"-faults", "kill,flood"}, io.Discard, io.Discard)
	if err == nil || !strings.Contains(err.Error(), `no fault "flood"`) {
		t.Errorf("got %v", err)
	}
}

func TestAMissedTargetFailsTheRunAndIsExplained(t *testing.T) {
	good, bad := &round{fault: faults[0]}, &round{fault: faults[1], logged: []excerpt{{"shard-1", "last words\n"}}}
	refusal := errors.New("a handshake was refused")
	bad.cold.add(calm, refusal)
	bad.fail(refusal)
	var out strings.Builder
	if err := report(&out, []*round{good, bad}); err == nil || !strings.HasSuffix(err.Error(), "missed in zone") {
		t.Errorf("got %v", err)
	}
	text := strings.Join(strings.Fields(out.String()), " ")
	for _, want := range []string{"to 2 0 0 0 0 0 0 0 0 0 met", "zone 0 0 0 1 1 1000 0 0 0 MISSED", refusal.Error(), "shard-1 ends: last words"} {
		if !strings.Contains(text, want) {
			t.Errorf("the report lacks %q:\n%s", want, &out)
		}
	}
}
