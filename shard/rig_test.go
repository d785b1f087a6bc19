package shard_test

import (
	"context"
	"log/slog"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"go.uber.org/goleak"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/testkit/relaytest"
	"github.com/shingle-proxy/shingle/shard"
	"github.com/shingle-proxy/shingle/store/storetest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// A rig is a shard that reaches a store, with tenant "acme", through a relay.
type rig struct {
	*shard.Shard
	store    *storetest.Fixture
	relay    *relaytest.Relay
	config   shard.Config
	assigned model.PartitionSet // when it starts
	log      logLines
	stop     func() // ends Run and closes the shard
}

// newRig returns a rig whose shard has not been started.
func newRig(t *testing.T) *rig {
	t.Helper()
	r := &rig{store: storetest.New(t), assigned: model.AllPartitions(), log: make(logLines, 1024)}
	r.store.AddTenant(t, "acme")
	r.relay = relaytest.New(t, r.store.Listen(t))
	r.config = shard.Config{
		Path:  filepath.Join(t.TempDir(), "shard.db"),
		Store: r.store.Via(t, r.relay.Addr()),
		Log:   slog.New(slog.NewTextHandler(r.log, nil)),
	}
	return r
}

func (r *rig) start(t *testing.T) {
	t.Helper()
	s, err := shard.Open(r.config)
	must(t, err)
	s.Assign(r.assigned)
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() { ended <- s.Run(ctx) }()
	r.Shard, r.stop = s, sync.OnceFunc(func() {
		cancel()
		must(t, <-ended)
		must(t, s.Close())
	})
	t.Cleanup(r.stop)
}

// Await waits for every partition, where the shard's own waits for those that are loaded.
func (r *rig) Await(ctx context.Context, p model.Position) error {
	select {
	case <-r.Ready():
	case <-ctx.Done():
	}
	return r.Shard.Await(ctx, p)
}

func (r *rig) ready() bool {
	select {
	case <-r.Ready():
		return true
	default:
		return false
	}
}

// add stores a domain, and returns the position of the write.
func (r *rig) add(t *testing.T, name string) model.Position {
	t.Helper()
	return r.store.Put(t, storetest.Domain("acme", name))
}

// What a shard can say of a name.
const (
	found      = "found"
	absent     = "absent"
	cannotTell = "cannot tell"
)

func verdict(answer model.Answer, known bool) string {
	switch {
	case !known:
		return cannotTell
	case answer.Record == nil:
		return absent
	}
	return found
}

func (r *rig) want(t *testing.T, name, want string) {
	t.Helper()
	if got := verdict(r.Get(key(name))); got != want {
		t.Errorf("%s: got %s, want %s", name, got, want)
	}
}

func key(name string) model.Key { return model.Key{Kind: model.KindDomain, ID: name} }

// answers returns those that are due, but for "cannot tell".
func answers(s *shard.Session) (list []model.Answer) {
	for answer, known := range s.Drain() {
		if known {
			list = append(list, answer)
		}
	}
	return list
}

// drain returns the verdicts that are due, by name.
func drain(s *shard.Session) map[string]string {
	verdicts := make(map[string]string)
	for _, answer := range answers(s) {
		verdicts[answer.Key.ID] = verdict(answer, true)
	}
	return verdicts
}

// logLines is a log that a test can wait on.
type logLines chan string

func (l logLines) Write(line []byte) (int, error) {
	l <- string(line)
	return len(line), nil
}

func (l logLines) await(text string) {
	for line := range l {
		if strings.Contains(line, text) {
			return
		}
	}
}
