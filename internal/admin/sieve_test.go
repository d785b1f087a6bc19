package admin

import (
	"fmt"
	"log/slog"
	"math"
	"path/filepath"
	"sync"
	"testing"

	"google.golang.org/protobuf/reflect/protoreflect"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/admin/catalog"
	"github.com/shingle-proxy/shingle/internal/admin/filter"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/domaindb"
	"github.com/shingle-proxy/shingle/store/storetest"
)

func TestACountThatWouldTakeLongIsEstimated(t *testing.T) {
	t.Parallel()
	const stored, matching = 3000, 1500
	f := storetest.New(t)
	f.AddTenant(t, "acme")
	var last *model.Domain
	for first := 0; first < stored; first += store.MaxBatch {
		f.Write(t, func(tx *store.Tx) (err error) {
			for i := first; i < first+store.MaxBatch && err == nil; i++ {
				last = storetest.Domain("acme", fmt.Sprintf("%d.n%d.test", i%2, i))
				err = domaindb.Put(tx, last)
			}
			return err
		})
	}
	c := catalog.New(filepath.Join(t.TempDir(), "catalog.db"), f.Replica(), slog.New(slog.DiscardHandler))
	var running sync.WaitGroup
	running.Go(func() { c.Run(t.Context()) })
	t.Cleanup(running.Wait)

	odd := filter.Term{Matches: func(m protoreflect.Message) bool { return m.Interface().(*shinglev1.Domain).GetHostname()[0] == '1' }}
	for most, slack := range map[int]float64{stored: 0, stored / 3: matching / 10} {
		shown := 0
		s := &sieve[*shinglev1.Domain]{ctx: t.Context(), rest: filter.Filter{odd}, show: func(row *catalog.Row) (*shinglev1.Domain, error) {
			shown++
			return &shinglev1.Domain{Hostname: row.Ref().Name}, nil
		}}
		err := c.Read(t.Context(), last.GetMeta().Position(), func(v *catalog.View) error {
			n, estimated, err := s.count(v.Search(catalog.Query{Table: catalog.Domains, Keep: s.keeps}), most)
			if math.Abs(n-matching) > slack || estimated != (slack > 0) || shown > most+20 {
				t.Errorf("with room for %d, it looked at %d and counted %v; estimated: %v", most, shown, n, estimated)
			}
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
	}
}
