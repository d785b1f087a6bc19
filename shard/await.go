package shard

import (
	"context"
	"time"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/util/wake"
)

// While someone waits for progress, etcd is asked for it at once, and then at intervals
// that grow from the first of these to the second: the position may be one that never comes.
const (
	minHurry = 10 * time.Millisecond
	maxHurry = time.Second
)

// Await returns once every loaded partition has every write up to p, sessions have been
// told, and a crash would not undo it. A shard with none goes on waiting.
func (s *Shard) Await(ctx context.Context, p model.Position) error {
	if err := s.reach(ctx, p); err != nil {
		return err
	}
	committed := s.disk.uncommitted()
	if committed == nil {
		return nil
	}
	wake.Signal(s.flush)
	select {
	case <-committed:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *Shard) reach(ctx context.Context, p model.Position) error {
	interval := minHurry
	retry := time.NewTimer(interval)
	defer retry.Stop()
	for ask := true; ; {
		s.mu.Lock()
		behind, advanced := s.complete().Before(p), s.advanced
		s.mu.Unlock()
		if !behind {
			return nil
		}
		if ask {
			wake.Signal(s.hurry)
		}
		select {
		case <-advanced:
			ask = false
		case <-retry.C:
			ask, interval = true, min(interval*3/2, maxHurry)
			retry.Reset(interval)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
