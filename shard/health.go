package shard

import (
	"context"
	"errors"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/util/boltfile"
	"github.com/shingle-proxy/shingle/internal/util/wake"
)

const (
	// scrubInterval is how often one partition is read back, so that a round takes 17 minutes.
	scrubInterval = time.Second
	// corroborateInterval is how often etcd is checked against shards that do not follow it.
	corroborateInterval = time.Second
)

// Health returns the state of the copy and its disk. It waits for neither.
func (s *Shard) Health() *model.CopyHealth {
	following := s.status().following
	s.mu.Lock()
	health := proto.CloneOf(s.health)
	s.mu.Unlock()
	if !following {
		health.Seen = s.store.Seen()
	}
	return health
}

// Corroborate checks etcd against what other shards report, until ctx ends. One that is cut off
// from etcd may be alone in having seen writes that a restore has undone.
func (s *Shard) Corroborate(ctx context.Context, reports func() []*model.Health) {
	for wake.Sleep(ctx, corroborateInterval) {
		for _, report := range reports() {
			if seen := report.GetCopy().GetSeen(); seen != nil && s.status().following {
				_ = s.store.Corroborate(ctx, seen) // the follower logs a stop, and what is wrong with etcd
			}
		}
	}
}

// scrub reads the file back until ctx ends, so that damage is found before a visitor meets it.
func (s *Shard) scrub(ctx context.Context) {
	for p := model.Partition(0); wake.Sleep(ctx, scrubInterval); p = (p + 1) % model.Partitions {
		s.measureDisk()
		if p == 0 {
			s.condemn(s.disk.checkPages())
		}
		s.condemn(s.disk.scan(p, func(model.Key, []byte) {}), p)
	}
}

func (s *Shard) measureDisk() {
	var disk syscall.Statfs_t
	if syscall.Statfs(filepath.Dir(s.disk.path), &disk) != nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.health.DiskBytes, s.health.FreeBytes = int64(disk.Blocks*uint64(disk.Bsize)), int64(disk.Bavail*uint64(disk.Bsize))
}

// condemn has the copy replaced, if err is [boltfile.ErrDamaged], and reports whether it is. The shard
// stops answering at once for the partitions in which that was found, so routers turn to their
// other replicas. It goes on with the rest, every read of which is checked, until it can reload.
func (s *Shard) condemn(err error, partitions ...model.Partition) bool {
	if !errors.Is(err, boltfile.ErrDamaged) {
		return false
	}
	var news bool
	s.update(func() {
		for _, p := range partitions {
			s.withdrawn.Add(p)
		}
		s.loaded = s.loaded.Without(s.withdrawn)
		news, s.condemned = !s.condemned, true
	})
	if news {
		s.reportDamage(err)
		wake.Signal(s.reassigned)
	}
	return true
}

func (s *Shard) reportDamage(err error) {
	s.update(func() { s.health.Damage, s.health.DamageUnixMilli = text(err), time.Now().UnixMilli() })
	s.log.Error("the copy is damaged, and will be loaded again from etcd", "path", s.disk.path, "error", err)
}

// reportWrite takes the result of a write to the file, and logs a change.
func (s *Shard) reportWrite(err error) {
	s.mu.Lock()
	failing := s.health.GetWriteError() != ""
	s.health.WriteError = text(err)
	if failing != (err != nil) {
		s.announce()
	}
	s.mu.Unlock()
	switch {
	case err != nil && !failing:
		s.log.Error("cannot write the copy; retrying, and answering from what it has", "error", err)
	case err == nil && failing:
		s.log.Info("writing the copy again")
	}
}

// text returns what an error says, as a protobuf string can hold it.
func text(err error) string {
	if err == nil {
		return ""
	}
	return strings.ToValidUTF8(err.Error(), "?")
}
