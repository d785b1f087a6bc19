package etcdembed

import (
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A member is etcd and a client of it.
type member struct {
	*Etcd
	t      *testing.T
	client *clientv3.Client
}

func start(t *testing.T, dir string, quota int64) member {
	t.Helper()
	e, err := Start(t.Context(), Config{Dir: dir, NoSync: true, QuotaBytes: quota})
	check(t, err)
	client, err := e.Client()
	check(t, err)
	return member{e, t, client}
}

func (m member) stop() {
	m.client.Close()
	m.Close()
}

func (m member) put(key string) error {
	_, err := m.client.Put(m.t.Context(), key, strings.Repeat("x", 256<<10))
	m.etcd.Server.Backend().ForceCommit() // the quota is checked against what is committed
	return err
}

// fill writes until etcd is full.
func (m member) fill(key func(i int) string) {
	m.t.Helper()
	for i := range 1000 {
		if err := m.put(key(i)); errors.Is(err, rpctypes.ErrNoSpace) {
			return
		} else if err != nil {
			m.t.Fatal(err)
		}
	}
	m.t.Fatal("etcd is never full")
}

func TestAnEtcdFullOfHistoryRecovers(t *testing.T) {
	m := start(t, t.TempDir(), 8<<20)
	defer m.stop()
	m.fill(func(int) string { return "key" })
	check(t, m.tidy(t.Context()))
	if kept, err := m.client.Get(t.Context(), "key"); err != nil || len(kept.Kvs) != 1 {
		t.Fatalf("the record is lost: %v", err)
	}
	check(t, m.put("key"))
}

func TestAnEtcdFullOfRecordsRecoversWithMoreQuota(t *testing.T) {
	dir := t.TempDir()
	m := start(t, dir, 0)
	for i := range 32 {
		check(t, m.put(fmt.Sprint(i)))
	}
	m.stop()

	m = start(t, dir, 8<<20)
	m.fill(func(int) string { return "key" })
	if err := m.tidy(t.Context()); err == nil || !strings.Contains(err.Error(), "raise --etcd-quota") {
		t.Errorf("got %v, want advice to raise the quota", err)
	}
	m.stop()

	m = start(t, dir, 0)
	defer m.stop()
	check(t, m.tidy(t.Context()))
	check(t, m.put("key"))
}

func TestSpaceIsGivenBack(t *testing.T) {
	m := start(t, t.TempDir(), 0)
	defer m.stop()
	for range 160 {
		check(t, m.put("key"))
	}
	_, err := m.client.Compact(t.Context(), m.etcd.Server.KV().Rev(), clientv3.WithCompactPhysical())
	check(t, err)
	// Pages count as free only from some commit after their last reader has gone.
	before, _ := m.size()
	if before < minWaste {
		t.Fatalf("the database has only %d bytes", before)
	}
	for size, deadline := before, time.Now().Add(time.Minute); size > before/2; size, _ = m.size() {
		if time.Now().After(deadline) {
			t.Fatalf("the database went from %d bytes to %d", before, size)
		}
		_, err := m.client.Put(t.Context(), "small", "")
		check(t, err)
		m.etcd.Server.Backend().ForceCommit()
		check(t, m.tidy(t.Context()))
	}
}

func TestEtcdsErrorsAreLoggedAndItsAdviceIsNot(t *testing.T) {
	var text strings.Builder
	log := zap.New(logCore{slog.New(slog.NewTextHandler(&text, nil))}).With(zap.String("member", "a"))
	log.Warn("simple token is not cryptographically signed")
	log.Error("failed to update storage version")
	log.Error("failed to save snapshot", zap.Error(errors.New("disk full")))
	const want = `level=ERROR msg="etcd: failed to save snapshot" member=a error="disk full"` + "\n"
	if _, got, _ := strings.Cut(text.String(), " "); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
