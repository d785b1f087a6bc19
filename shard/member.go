package shard

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/util/wake"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/membership"
)

const (
	// The roster is looked at when it changes, but no more often than reviewPause
	// allows, and every reviewInterval in case a change was missed or a member is due
	// to be dropped.
	reviewPause    = 20 * time.Millisecond
	reviewInterval = time.Second
	reviewTimeout  = 3 * time.Second
	// leavePatience is how long a shard that is told to stop goes on trying to reach
	// etcd, without which it can hand nothing over. It outlasts an election.
	leavePatience = 4 * time.Second
)

// MemberConfig is what a [Member] needs besides its shard.
type MemberConfig struct {
	Zone string
	// Address is where routers reach the shard. It is empty if they cannot.
	Address string
	// FallbackAddress, if set, is where they try while etcd is down and Address does not answer.
	FallbackAddress string
	// DropAfter is how long another member keeps its partitions once it has gone.
	DropAfter time.Duration
	// Reaches reports whether this process has a working link to another member.
	Reaches func(id string) bool
}

// A Member keeps a shard on the roster, and has it hold what the roster says.
type Member struct {
	MemberConfig
	shard    *Shard
	wake     chan struct{}
	attended atomic.Bool  // etcd shows the shard as alive
	reviewed atomic.Int64 // when the roster was last read, in Unix nanoseconds
}

// NewMember returns a member, which joins when [Member.Run] is called.
func NewMember(s *Shard, c MemberConfig) *Member {
	return &Member{MemberConfig: c, shard: s, wake: make(chan struct{}, 1)}
}

// Run takes part in the cluster until ctx ends, and then returns nil. While etcd is
// away the shard goes on with what it has. Run fails only with [membership.ErrDuplicateID],
// if another shard is running with this one's id.
func (m *Member) Run(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return m.attend(ctx) })
	group.Go(func() error { m.keepRoster(ctx); return nil })
	return group.Wait()
}

func (m *Member) keepRoster(ctx context.Context) {
	var trouble string
	keys := keyKeeper{shard: m.shard}
	for {
		status := m.shard.status()
		if m.attended.Load() { // or the others would mark it away as fast as it came back
			roster, err := m.review(ctx, status)
			if err == nil {
				trouble = ""
				m.reviewed.Store(time.Now().UnixNano())
				keys.step(ctx)
				m.shard.adopt(roster)
			} else if ctx.Err() == nil && err.Error() != trouble {
				trouble = err.Error()
				m.shard.log.Warn("cannot update the roster; retrying", "error", err)
			}
		}
		wake.Sleep(ctx, reviewPause)
		m.awaitLoad(ctx)
		select {
		case <-m.wake:
		case <-status.changed:
		case <-time.After(reviewInterval):
		case <-ctx.Done():
			return
		}
	}
}

// awaitLoad holds up the next review while the shard is loading, for reviewInterval at
// most. Each report of progress is a write that every shard reads and saves.
func (m *Member) awaitLoad(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, reviewInterval)
	defer cancel()
	for {
		status := m.shard.status()
		if status.leaving || status.roster.Member(m.shard.id).Wanted().Without(status.loaded).Len() == 0 {
			return
		}
		select {
		case <-status.changed:
		case <-ctx.Done():
			return
		}
	}
}

// attend keeps the shard's lease. The follower logs what is wrong with etcd.
// It starts once the copy has caught up: others let go of what this shard says that it
// has, and a copy from an earlier run may be days old.
func (m *Member) attend(ctx context.Context) error {
	for status := m.shard.status(); !status.following && ctx.Err() == nil; status = m.shard.status() {
		select {
		case <-status.changed:
		case <-ctx.Done():
		}
	}
	for lease := membership.NewLease(m.shard.store, m.shard.id, m.shard.disk.place()); ctx.Err() == nil; wake.Sleep(ctx, 4*minBackoff) {
		err := lease.Hold(ctx, func() {
			m.attended.Store(true)
			wake.Signal(m.wake)
		})
		m.attended.Store(false)
		if errors.Is(err, membership.ErrDuplicateID) {
			return fmt.Errorf("%w; give each shard its own --id", err)
		}
	}
	return nil
}

// review amends the roster if it needs it, and returns it as it is stored.
func (m *Member) review(ctx context.Context, status status) (roster *model.Roster, err error) {
	ctx, cancel := context.WithTimeout(ctx, reviewTimeout)
	defer cancel()
	var due bool
	amend := func(tx *store.Tx) error {
		o := memberView{
			id: m.shard.id, zone: m.Zone, address: m.Address, fallback: m.FallbackAddress, loaded: status.loaded, leaving: status.leaving,
			now: time.Now(), dropAfter: m.DropAfter, reaches: m.Reaches,
		}
		roster, o.alive, err = membership.Roster(tx)
		if err != nil {
			return err
		}
		next, err := o.amend(roster)
		due = err == nil && !proto.Equal(next, roster)
		if !due {
			return err
		}
		return membership.PutRoster(tx, next)
	}
	// Most reviews change nothing, and should not hold up the API's writes to find that out.
	for {
		if err := m.shard.store.View(ctx, amend); err != nil || !due {
			return roster, err
		}
		if err := m.shard.store.Update(ctx, amend); err != nil {
			return nil, err
		}
	}
}

// Leave tells the cluster that the shard is stopping, and returns once no partition
// would be left without a replica. It keeps its place, so a restart moves no more data.
// Run must still be running.
func (m *Member) Leave(ctx context.Context) error {
	m.shard.update(func() { m.shard.leaving = true })
	check, began := time.NewTicker(leavePatience/8), time.Now()
	defer check.Stop()
	for {
		status := m.shard.status()
		if status.loaded.Len() == 0 || status.roster != nil && handedOver(status.roster, m.shard.id) {
			return nil
		}
		select {
		case <-status.changed:
		case <-check.C:
			if min(time.Since(began), time.Since(time.Unix(0, m.reviewed.Load()))) > leavePatience {
				return errors.New("etcd cannot be reached")
			}
		case <-ctx.Done():
			return errors.New("other shards have not loaded them in time")
		}
	}
}
