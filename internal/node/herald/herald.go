// Package herald records the events of domains that go live or stop without being written: as
// their tenant is suspended or resumed, their wildcard gains or loses its certificate, or their
// own certificate nears its end and passes it.
package herald

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/util/timeutil"
	"github.com/shingle-proxy/shingle/shard/jobs"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/domaindb"
)

const (
	// interval is how long changes gather before their partition is read again, and how often the store is asked if it has been stirred.
	interval = 2 * time.Second
	// pace keeps a pass over the copy to a few hundredths of a core, however often the store is stirred.
	pace = 300 * time.Microsecond
	// life is how long a partition goes without a full review, in case something was missed.
	life = 6 * time.Hour
	// batch is the most domains that share a transaction. Each reads up to three records.
	batch = 32
)

// A Copy is a shard's records.
type Copy interface {
	jobs.Shard
	Observe(func(model.Key))
	Await(context.Context, model.Position) error
}

type herald struct {
	store     *store.Store
	copy      Copy
	log       *slog.Logger
	timetable jobs.Timetable
	changes   jobs.Changes
	// reviewed has, for each partition, until when its last full review holds.
	reviewed [model.Partitions]time.Time
	stirred  model.Position
	failing  bool
}

// Run does the work of the partitions that are a shard's duty, until ctx ends.
func Run(ctx context.Context, s *store.Store, c Copy, log *slog.Logger) {
	h := &herald{store: s, copy: c, log: log}
	h.timetable.First = func(p model.Partition, now time.Time) time.Time {
		h.reviewed[p] = time.Time{}
		return now.Add(interval)
	}
	c.Observe(func(key model.Key) {
		if key.Kind == model.KindDomain {
			h.changes.Note(key)
		}
	})
	runner := jobs.NewRunner(c, jobs.Job{Next: h.next, Visit: h.visit, Pace: pace})
	poll := time.NewTicker(interval)
	defer poll.Stop()
	for {
		select {
		case <-runner.Plan():
			runner.Step(ctx)
		case <-poll.C:
			h.heedStir(ctx)
		case <-ctx.Done():
			return
		}
	}
}

func (h *herald) next(duties model.PartitionSet, now time.Time) (model.Partition, time.Time, bool) {
	h.changes.Schedule(&h.timetable, duties, now.Add(interval))
	return h.timetable.Next(duties, now)
}

// heedStir has every partition reviewed in full, if the store has been stirred. A review trusts what
// the copy says was announced, so it waits for a copy that has every write from before the stir.
func (h *herald) heedStir(ctx context.Context) {
	var stirred model.Position
	err := h.store.View(ctx, func(tx *store.Tx) (err error) { stirred, err = domaindb.Stirred(tx); return err })
	if err != nil || stirred == h.stirred {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, interval)
	defer cancel()
	if h.copy.Await(ctx, stirred) == nil { // or else the next poll waits again
		h.stirred = stirred
		clear(h.reviewed[:])
		h.timetable.AllBy(time.Now())
	}
}

func (h *herald) visit(ctx context.Context, p model.Partition, domains []*model.Domain, err error) {
	now := time.Now()
	until := h.reviewed[p]
	full := !now.Before(until)
	if full {
		until = now.Add(life)
	}
	next := until
	// A write announces its own domain. So between full reviews, only certificates' ages need asking etcd about.
	domains = slices.DeleteFunc(domains, func(d *model.Domain) bool {
		at, expected := d.NextNews()
		if expected && at.After(now) {
			next = timeutil.Earlier(next, at)
		}
		return !full && (!expected || at.After(now))
	})
	if err == nil && len(domains) > 0 {
		err = h.announce(ctx, domains)
	}
	if err != nil {
		if !h.failing && ctx.Err() == nil && !errors.Is(err, store.ErrUnavailable) {
			h.log.Warn("cannot record which domains have gone live or stopped; will retry", "error", err)
		}
		next, until = now.Add(5*interval), h.reviewed[p]
	}
	h.failing, h.reviewed[p] = err != nil, until
	h.timetable.Set(p, next)
}

func (h *herald) announce(ctx context.Context, domains []*model.Domain) error {
	var names []string
	err := h.store.View(ctx, func(tx *store.Tx) (err error) { names, err = domaindb.Unannounced(tx, domains); return err })
	if err != nil {
		return err
	}
	for len(names) > 0 {
		var done int
		err := h.store.UpdateFor(ctx, store.Caller{Name: "herald"}, func(tx *store.Tx) error {
			// An uploaded certificate can be so large that etcd would refuse a whole batch.
			for done = 0; done < min(len(names), batch) && !tx.Overfull(); done++ {
				if err := domaindb.Announce(tx, names[done]); err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
		names = names[done:]
	}
	return nil
}
