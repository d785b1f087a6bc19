package store_test

import (
	"context"
	"errors"
	"testing"

	"github.com/shingle-proxy/shingle/store/membership"
	"github.com/shingle-proxy/shingle/store/storetest"
)

// attend keeps a lease as a shard does, and returns once it has first been taken.
func attend(t *testing.T, lease *membership.Lease) (refused <-chan error) {
	t.Helper()
	taken, take := context.WithCancel(t.Context())
	ended, done := make(chan error, 1), make(chan struct{})
	go func() {
		defer close(done)
		defer take()
		for t.Context().Err() == nil {
			if err := lease.Hold(t.Context(), take); errors.Is(err, membership.ErrDuplicateID) {
				ended <- err
				return
			}
		}
	}()
	t.Cleanup(func() { <-done })
	<-taken.Done()
	return ended
}

// A restart cannot be told from a twin in a place of the same name, so this also shows that
// a restart does not wait for the lease of the process before it.
func TestOfTwoInOnePlaceTheLaterHasTheLease(t *testing.T) {
	f := storetest.New(t)
	earlier := attend(t, membership.NewLease(f.Store, "a", "here"))
	later := attend(t, membership.NewLease(f.Store, "a", "here"))
	select {
	case <-earlier:
	case err := <-later:
		t.Errorf("the later was told: %v", err)
	}
}
