package apply_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"

	"github.com/shingle-proxy/shingle/internal/admin"
	"github.com/shingle-proxy/shingle/internal/admin/admintest"
	"github.com/shingle-proxy/shingle/internal/cli/apply"
)

// The command's own tests, in package cli, have what this package does against the API.

func read(text string) (*apply.Files, error) {
	return apply.Read(apply.Input{Paths: []string{apply.StdinPath}, Stdin: []byte(text), Getenv: strings.ToLower})
}

func FuzzRead(f *testing.F) {
	f.Add("manager: a\npolicy: {passwords: {ann: '${A}'}}\n---\ntenants: [{name: b, quota: {domains: 1}}]")
	f.Add(`{"manager": "a", "sites": [{"name": "b/c", "config": {"origins": {"d": {}}}, "redirects": [{"from": "/"}]}]}`)
	f.Add("x-a: &a {tenant: b}\ndomains: [{<<: *a, name: c.example, redirect: d.example}]\nwebhooks: [{name: e}]")
	f.Add("x-a: &a [*a]")
	f.Fuzz(func(t *testing.T, text string) {
		files, err := read(text)
		if _, ok := errors.AsType[*apply.Faults](err); !ok && (err != nil || files.Manager == "") {
			t.Errorf("got %v and %v, want faults or files with a manager", files, err)
		}
	})
}

// BenchmarkApply times whole runs of a file with 10,000 domains, from reading it to the last write.
func BenchmarkApply(b *testing.B) {
	server := admintest.New(b, func(c *admin.Config) { c.Log = slog.New(slog.DiscardHandler) })
	conn, err := grpc.NewClient(server.Addr, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		b.Fatal(err)
	}
	defer conn.Close()
	ctx := metadata.AppendToOutgoingContext(b.Context(), "authorization", "Bearer "+server.Operator)

	const domains = 10_000
	var full strings.Builder
	bare := "manager: platform\ntenants: [{name: acme}]\nsites: [{name: acme/web, config: {routes: [{respond: {}}]}}]\ndomains:\n"
	for i := range domains {
		fmt.Fprintf(&full, "  - {name: n%d.example.com, site: acme/web, verified: true}\n", i)
	}
	run(ctx, b, conn, bare, 2)
	spent := make(map[string]float64)
	for b.Loop() {
		for _, step := range []struct {
			unit, text string
			changes    int
		}{{"created/s", bare + full.String(), domains}, {"unchanged/s", bare + full.String(), 0}, {"pruned/s", bare, domains}} {
			start := b.Elapsed()
			run(ctx, b, conn, step.text, step.changes)
			spent[step.unit] += (b.Elapsed() - start).Seconds()
		}
	}
	for unit, seconds := range spent {
		b.ReportMetric(float64(b.N*domains)/seconds, unit)
	}
}

func run(ctx context.Context, b *testing.B, conn *grpc.ClientConn, text string, changes int) {
	b.Helper()
	files, err := read(text)
	if err != nil {
		b.Fatal(err)
	}
	plan, err := apply.Compare(ctx, conn, files, apply.Options{Prune: true, AllowDeletes: changes})
	if err != nil {
		b.Fatal(err)
	}
	if err := plan.Apply(ctx); err != nil || len(plan.Changes) != changes {
		b.Fatalf("%d changes, want %d: %v", len(plan.Changes), changes, err)
	}
}
