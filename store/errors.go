package store

import (
	"context"
	"errors"
	"fmt"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
)

// The kinds of error that callers can act on. The text of an error of one of the
// first seven is written for the API's users, and tells nothing of other tenants.
var (
	ErrNotFound = errors.New("not found")
	ErrExists   = errors.New("already exists")
	// ErrInUse refuses a change because other records depend on things as they are.
	ErrInUse = errors.New("in use")
	// ErrNoSite refuses a domain whose site is missing, or is another tenant's
	// and not shared. It does not say which.
	ErrNoSite = errors.New("no such site")
	ErrLimit  = errors.New("limit reached")
	ErrCursor = errors.New("bad cursor")
	// ErrGap refuses a cursor after which events are missing.
	ErrGap = errors.New("events are missing")

	// ErrConflict means that other writers kept getting in first. Nothing was
	// written, and a retry can help.
	ErrConflict = errors.New("too many concurrent writes")
	// ErrUnavailable means that etcd did not answer. A write may have been made.
	ErrUnavailable = errors.New("etcd is unavailable")
	// ErrFull means that etcd is over its quota. No write is made in part, but etcd
	// may keep the one that fills it and still report this.
	ErrFull = errors.New("etcd is out of space; compact and defragment it or raise its quota, then run `etcdctl alarm disarm`")
	// ErrNoStore means that etcd does not hold the store expected of it.
	ErrNoStore = errors.New("no store")
	// ErrRewound is an [ErrNoStore] for a process that has seen nothing amiss itself. Another
	// has seen writes that etcd lacks, so what agrees with etcd is not the newest there is.
	ErrRewound = fmt.Errorf("%w: etcd lacks writes", ErrNoStore)
	// ErrOldEtcd means that a member of etcd is older than [OldestEtcd].
	ErrOldEtcd = errors.New("etcd is too old")
)

// A kindError is of one of the kinds above, without repeating that in its text.
type kindError struct {
	kind error
	text string
}

// Errorf returns an error of a kind, whose text does not repeat that of the kind.
func Errorf(kind error, format string, args ...any) error {
	return &kindError{kind, fmt.Sprintf(format, args...)}
}

func (e *kindError) Error() string { return e.text }
func (e *kindError) Unwrap() error { return e.kind }

// EtcdError gives the error of a call to etcd its kind.
func EtcdError(ctx context.Context, err error) error {
	switch {
	case errors.Is(ctx.Err(), context.Canceled):
		return ctx.Err()
	case errors.Is(err, rpctypes.ErrNoSpace):
		return ErrFull
	case errors.Is(err, rpctypes.ErrCompacted): // under a transaction's snapshot
		return ErrConflict
	case errors.Is(err, rpctypes.ErrTooManyOps), errors.Is(err, rpctypes.ErrRequestTooLarge):
		return Errorf(ErrLimit, "the write is too large for one etcd transaction")
	}
	return Errorf(ErrUnavailable, "%v: %v", ErrUnavailable, err)
}

// Found turns the error of a lookup into whether it found something.
func Found(err error) (bool, error) {
	if errors.Is(err, ErrNotFound) {
		return false, nil
	}
	return err == nil, err
}
