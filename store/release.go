package store

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coreos/go-semver/semver"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc"

	"github.com/shingle-proxy/shingle/internal/util/wake"
)

const (
	// OldestEtcd is the earliest release of etcd that a store may be in. Before it, a watch
	// could report progress ahead of its events, and a copy would then keep deleted records.
	OldestEtcd = "3.5.13"
	// releaseInterval is how often a shard asks every etcd member its version, as one may be replaced.
	releaseInterval = time.Minute
)

// releases is what is known of the releases of etcd's members. It is safe for concurrent use.
type releases struct {
	accepted atomic.Bool           // the last check of every member found none too old
	refusal  atomic.Pointer[error] // or this is what it found
}

func (r *releases) err() error {
	if refusal := r.refusal.Load(); refusal != nil {
		return *refusal
	}
	return nil
}

// CheckEtcd fails with [ErrOldEtcd] if the member in use, or any other that answers within a
// second, is older than [OldestEtcd]. So do all reads and writes then, until a later check passes.
func (s *Store) CheckEtcd(ctx context.Context) error {
	inUse := s.checkMemberInUse(ctx)
	if inUse != nil && !errors.Is(inUse, ErrOldEtcd) {
		return inUse
	}
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	endpoints := s.client.Endpoints()
	refusals := make([]error, len(endpoints))
	var asking sync.WaitGroup
	for i, endpoint := range endpoints {
		asking.Go(func() {
			if status, err := s.client.Status(ctx, endpoint); err == nil {
				refusals[i] = checkRelease("the etcd member at "+endpoint, status.Version)
			}
		})
	}
	asking.Wait()
	for _, refusal := range append(refusals, inUse) {
		if refusal != nil {
			s.releases.accepted.Store(false)
			s.releases.refusal.Store(&refusal)
			return refusal
		}
	}
	s.releases.refusal.Store(nil)
	s.releases.accepted.Store(true)
	return nil
}

// checkMemberInUse asks over the connection that a watch would take. One endpoint may be
// the address of several members.
func (s *Store) checkMemberInUse(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	status, err := Repeat(ctx, func(ctx context.Context) (*pb.StatusResponse, error) {
		status, err := s.memberStatus(ctx)
		if denied(err) { // only releases later than OldestEtcd refuse Status to a user
			return &pb.StatusResponse{Version: OldestEtcd}, nil
		}
		return status, err
	})
	if err != nil {
		return err
	}
	return checkRelease("the etcd member in use", status.GetVersion())
}

// memberStatus asks the member in use. The client's own method would make a new connection.
func (s *Store) memberStatus(ctx context.Context) (*pb.StatusResponse, error) {
	status, err := pb.NewMaintenanceClient(s.Conn()).Status(ctx, new(pb.StatusRequest), grpc.WaitForReady(true))
	return status, rpctypes.Error(err)
}

// denied reports whether etcd has refused a call to this user.
func denied(err error) bool {
	return errors.Is(err, rpctypes.ErrPermissionDenied) || errors.Is(err, rpctypes.ErrUserEmpty)
}

func checkRelease(member, release string) error {
	if version, err := semver.NewVersion(release); err != nil || version.LessThan(*semver.New(OldestEtcd)) {
		return Errorf(ErrOldEtcd, "%s is version %q, and Shingle needs %s or later on every member; upgrade etcd", member, release, OldestEtcd)
	}
	return nil
}

// checkBeforeWatching makes sure of the member that is about to be watched. A watch often restarts
// because another member has failed. So once all members have passed, it waits for no other.
func (s *Store) checkBeforeWatching(ctx context.Context) error {
	if s.releases.accepted.Load() {
		if err := s.checkMemberInUse(ctx); !errors.Is(err, ErrOldEtcd) {
			return err
		}
	}
	return s.CheckEtcd(ctx)
}

// KeepCheckingEtcd returns once a member is too old, or ctx ends.
func (s *Store) KeepCheckingEtcd(ctx context.Context) error {
	for wake.Sleep(ctx, releaseInterval) {
		if err := s.CheckEtcd(ctx); errors.Is(err, ErrOldEtcd) {
			return err
		}
	}
	return ctx.Err()
}
