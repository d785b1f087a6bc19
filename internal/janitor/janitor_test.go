package janitor_test

import (
	"strings"
	"testing"
	"time"

	"github.com/shingle-proxy/shingle/internal/hostname"
	"github.com/shingle-proxy/shingle/internal/janitor"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/storetest"
)

func TestEachShardClearsOnlyItsOwnPart(t *testing.T) {
	const name, written = "shop.example.com", 200
	f, keep := storetest.New(t), store.Retention{DeletedFor: time.Hour, DeletedPerTenant: 1, EventBytes: 1}
	f.AddTenant(t, "acme")
	f.Put(t, storetest.Domain("acme", name))
	f.Write(t, func(tx *store.Tx) error {
		d, err := tx.Domain("acme", hostname.MustParse(name))
		if err == nil {
			_, err = tx.DiscardDomain(d, keep, true)
		}
		return err
	})
	for range written {
		f.Write(t, func(tx *store.Tx) error { tx.Record(&model.Event{Resources: []string{"x"}}); return nil })
	}
	for _, step := range []struct {
		held           model.Partition
		swept, trimmed bool
	}{{1, false, false}, {model.PartitionOf("acme"), true, false}, {0, true, true}} {
		j := janitor.Janitor{Store: f.Store, Retention: keep, Holds: func(p model.Partition) bool { return p == step.held }}
		if err := j.Round(t.Context(), time.Now().Add(2*time.Hour)); err != nil {
			t.Fatal(err)
		}
		left := make(map[string]int)
		for key := range f.Dump(t) {
			class, _, _ := strings.Cut(key, "/")
			left[class]++
		}
		if left["deleted"] == 0 != step.swept || left["event"] < written != step.trimmed {
			t.Errorf("the holder of partition %d left %v", step.held, left)
		}
	}
}
