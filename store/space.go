package store

import (
	"context"
	"slices"
	"strings"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
)

// Space is how full one member of etcd is, in bytes.
type Space struct {
	// Size is that of its file, which is what counts against Quota. InUse is what would be
	// left after defragmenting. Quota is zero before etcd 3.6, which does not tell.
	Size, InUse, Quota int64
	// Full says that etcd refuses writes until its alarm is cleared.
	Full bool
	// Faults has the other alarms, and says so if the member has no leader.
	Faults []string
	// Denied says that the member will not tell this user, so that the rest is unset. Some
	// releases, from 3.5.28 on, tell only a user who has the role root.
	Denied bool
}

// Space asks the member that the store is talking to.
func (s *Store) Space(ctx context.Context) (Space, error) {
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	status, err := s.memberStatus(ctx)
	if denied(err) {
		return Space{Denied: true}, nil
	}
	if err != nil {
		return Space{}, EtcdError(ctx, err)
	}
	faults := slices.DeleteFunc(slices.Clone(status.GetErrors()), func(text string) bool {
		return strings.Contains(text, etcdserverpb.AlarmType_NOSPACE.String())
	})
	return Space{
		Size: status.GetDbSize(), InUse: status.GetDbSizeInUse(), Quota: status.GetDbSizeQuota(),
		Full: len(faults) < len(status.GetErrors()), Faults: faults,
	}, nil
}
