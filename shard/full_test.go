package shard_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/sitedb"
)

// addSites stores n sites of a size, which are all in their tenant's partition.
func (r *rig) addSites(t *testing.T, prefix string, n, size int) {
	t.Helper()
	for i := range n {
		site := &model.Site{Tenant: "acme", Id: fmt.Sprint(prefix, i)}
		r.store.Write(t, func(tx *store.Tx) error {
			site.Meta = &model.Meta{RequestDigest: make([]byte, size)}
			return sitedb.Put(tx, site)
		})
	}
}

func TestAFullDiskEndsNothingAndIsRecoveredFrom(t *testing.T) {
	t.Parallel()
	r, names := newSmallRig(t, few)
	r.assigned.Add(model.PartitionOf("acme"))
	r.Assign(r.assigned)
	r.until(r.whole)
	must(t, r.LimitFile(true))
	r.addSites(t, "large", 1, 400<<10)
	r.log.await("cannot write the copy")
	if r.Status().GetFollowing() || r.Health().GetWriteError() == "" {
		t.Errorf("the shard says %v and %v", r.Status(), r.Health())
	}

	// What fits in memory is served, even across a new assignment, but no wait counts on it.
	session := r.NewSession()
	session.Subscribe(key(names[0]))
	r.assigned.Add(few)
	r.Assign(r.assigned)
	deleted := r.store.Delete(t, "acme", names[0])
	for drain(session)[names[0]] != absent {
		<-session.Wake()
	}
	brief, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	if err := r.Await(brief, deleted); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("waiting for a change that the file lacks: %v", err)
	}
	r.addSites(t, "more", 8, 400<<10) // than a batch holds
	last := r.store.Delete(t, "acme", names[1])
	r.want(t, names[1], found)

	must(t, r.LimitFile(false))
	r.log.await("writing the copy again")
	must(t, r.Await(t.Context(), last))
	r.until(r.whole)
	after := r.crashed(t)
	after.want(t, names[0], absent)
	after.want(t, names[1], absent)
	after.want(t, names[2], found)

	must(t, r.LimitFile(true))
	for i := 0; i < 40 && r.Health().GetWriteError() == ""; i++ { // the file has free pages by now
		r.addSites(t, fmt.Sprint("last", i), 1, 900<<10)
	}
	r.log.await("cannot write the copy")
	r.stop() // which checks that Run returns nil
}
