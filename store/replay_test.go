package store_test

import (
	"fmt"
	"testing"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store/storetest"
)

func TestAHeavyHistoryIsListedAndALightOneReplayed(t *testing.T) {
	const revisions = 600
	for records, snapshots := range map[int]int{5: 0, revisions: 1} {
		t.Run(fmt.Sprint(records, " records"), func(t *testing.T) {
			f := storetest.New(t)
			left := addTenant(t, f.Store, "a")
			for i := range revisions {
				f.PutRaw(t, storetest.ServingKey(model.SiteKey("a", fmt.Sprint(i%records))), "a site")
			}
			r, p := follow(t, f.Replica()), model.PartitionOf("a")
			r.checkpoint.Positions[p] = left
			r.reach(addTenant(t, f.Store, "b"))
			sites := 0
			for key := range r.records {
				if key.Kind == model.KindSite {
					sites++
				}
			}
			if r.snapshots != snapshots || sites != records {
				t.Errorf("got %d sites with %d snapshots, want %d with %d", sites, r.snapshots, records, snapshots)
			}
		})
	}
}
