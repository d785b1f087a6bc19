package etcdembed

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/server/v3/storage/mvcc"

	"github.com/shingle-proxy/shingle/internal/util/wake"
)

const (
	upkeepInterval = 2 * time.Second // a round with nothing to do reads only memory
	upkeepBackoff  = 10 * time.Minute
	// minWaste is the least space that is worth holding up writes for.
	minWaste = 32 << 20
)

var errStopped = errors.New("the embedded etcd has stopped; the log says why")

// Maintain does what an operator does for an etcd of their own: it gives unused space back,
// and lets writes in again after the quota was reached. It returns nil when ctx ends, which
// must be before Close, and an error if etcd stops by itself.
func (e *Etcd) Maintain(ctx context.Context) error {
	for next := time.Now(); ; {
		select {
		case <-e.etcd.Server.StopNotify():
			return errStopped
		default:
		}
		if !time.Now().Before(next) {
			if err := e.tidy(ctx); err != nil && ctx.Err() == nil {
				e.log.Error("cannot free space in etcd", "error", err, "retry_in", upkeepBackoff)
				next = time.Now().Add(upkeepBackoff)
			}
		}
		if !wake.Sleep(ctx, upkeepInterval) {
			return nil
		}
	}
}

// size returns the bytes of the database's file, and how many of them hold data or history.
func (e *Etcd) size() (file, used int64) {
	backend := e.etcd.Server.Backend()
	return backend.Size(), backend.SizeInUse()
}

func (e *Etcd) tidy(ctx context.Context) error {
	server := e.etcd.Server
	if slices.ContainsFunc(server.Alarms(), func(a *pb.AlarmMember) bool { return a.GetAlarm() == pb.AlarmType_NOSPACE }) {
		return e.makeRoom(ctx)
	}
	if file, used := e.size(); file-used > max(used, minWaste) {
		return e.defragment()
	}
	return nil
}

// makeRoom drops all history, which costs watchers a new listing, and ends the alarm unless
// it would be back at once.
func (e *Etcd) makeRoom(ctx context.Context) error {
	server := e.etcd.Server
	e.log.Warn("etcd has reached its quota and refuses writes; dropping its history", "quota", e.quota)
	_, err := server.Compact(ctx, &pb.CompactionRequest{Revision: server.KV().Rev(), Physical: true})
	if err != nil && !errors.Is(err, mvcc.ErrCompacted) {
		return fmt.Errorf("compact: %w", err)
	}
	if err := e.defragment(); err != nil {
		return err
	}
	if file, _ := e.size(); file > e.quota-e.quota/20 {
		return fmt.Errorf("its records alone take %d MiB of %d, so nothing can be changed or renewed; raise --etcd-quota", file>>20, e.quota>>20)
	}
	_, err = server.Alarm(ctx, &pb.AlarmRequest{Action: pb.AlarmRequest_DEACTIVATE, MemberID: uint64(server.MemberID()), Alarm: pb.AlarmType_NOSPACE})
	if err != nil {
		return fmt.Errorf("end the alarm: %w", err)
	}
	e.log.Info("etcd takes writes again")
	return nil
}

// defragment rewrites the database without its free pages. Calls to etcd wait meanwhile.
func (e *Etcd) defragment() error {
	start := time.Now()
	before, _ := e.size()
	if err := e.etcd.Server.Defragment(); err != nil {
		return fmt.Errorf("defragment: %w", err)
	}
	after, _ := e.size()
	e.log.Info("defragmented etcd", "bytes_before", before, "bytes", after, "took", time.Since(start))
	return nil
}
