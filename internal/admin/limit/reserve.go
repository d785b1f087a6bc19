package limit

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shingle-proxy/shingle/internal/admin/apierr"
	"github.com/shingle-proxy/shingle/store"
)

const (
	// The reserve begins where either of these parts of etcd's quota is taken. etcd holds its
	// file against the quota, and the file grows once what is in use leaves no gap that fits.
	mostInUse, mostOfFile = 0.90, 0.95
	// assumedQuota is what the manual asks for. An etcd before 3.6 does not tell its own.
	assumedQuota = 8 << 30

	measureEvery   = time.Second
	measureTimeout = 250 * time.Millisecond
)

// A Reserve is the last of etcd's quota, which is kept for the operator and for renewals. A
// full etcd refuses every write, even the one that would suspend the tenant who filled it.
// It is safe for concurrent use.
type Reserve struct {
	space func(context.Context) (store.Space, error) // nil if there is no reserve
	now   func() time.Time

	measuring sync.Mutex
	measured  time.Time // guarded by measuring
	reached   atomic.Bool
}

// NewReserve returns the reserve of the etcd that space measures. If that is nil, there is none.
func NewReserve(space func(context.Context) (store.Space, error), now func() time.Time) *Reserve {
	return &Reserve{space: space, now: now}
}

// Refuse fails once etcd has only the reserve left. If etcd does not say, its last answer stands.
func (r *Reserve) Refuse(ctx context.Context) error {
	if r.space != nil && r.measuring.TryLock() {
		r.measure(ctx)
		r.measuring.Unlock()
	}
	if r.reached.Load() {
		return apierr.StoreFull.Errorf("the store is nearly out of space, and keeps the rest for the operator, who must free some")
	}
	return nil
}

func (r *Reserve) measure(ctx context.Context) {
	if r.now().Sub(r.measured) < measureEvery {
		return
	}
	r.measured = r.now()
	// A caller that gives up at once must not keep the answer from the others.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), measureTimeout)
	defer cancel()
	s, err := r.space(ctx)
	if err != nil {
		return
	}
	limit := float64(cmp.Or(s.Quota, assumedQuota)) // negative if etcd has none
	r.reached.Store(limit > 0 && (float64(s.InUse) > mostInUse*limit || float64(s.Size) > mostOfFile*limit))
}
