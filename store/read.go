package store

import (
	"context"
	"errors"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

const (
	// readTimeout is how long a member first gets to answer a read.
	readTimeout = time.Second
	readPause   = 50 * time.Millisecond
)

// read makes a request that is safe to repeat, until it is answered or ctx ends. A member
// that is frozen or has no leader costs one try, as the next goes to another: see
// [memberBalancer]. Tries get longer, in case etcd is only slow.
func read[T any](ctx context.Context, request func(context.Context) (T, error)) (T, error) {
	for timeouts := 0; ; {
		try, cancel := context.WithTimeout(clientv3.WithRequireLeader(ctx), readTimeout*time.Duration(1+timeouts/2))
		reply, err := request(try)
		late := overdue(try)
		cancel()
		switch {
		case err == nil:
			return reply, nil
		case overdue(ctx), !late && !unavailable(err):
			return reply, etcdError(ctx, err)
		case late:
			timeouts++
			continue
		}
		select {
		case <-time.After(readPause):
		case <-ctx.Done():
			return reply, etcdError(ctx, err)
		}
	}
}

// readRange is etcd's Get, as a [read].
func readRange(ctx context.Context, etcd clientv3.KV, key string, options ...clientv3.OpOption) (*clientv3.GetResponse, error) {
	return read(ctx, func(ctx context.Context) (*clientv3.GetResponse, error) { return etcd.Get(ctx, key, options...) })
}

// overdue reports whether ctx's deadline has passed. etcd is told the deadline, and
// may say so before ctx itself does.
func overdue(ctx context.Context) bool {
	deadline, ok := ctx.Deadline()
	return ok && !time.Now().Before(deadline)
}

// unavailable reports whether another member might do better than one that gave err.
func unavailable(err error) bool {
	if e, ok := errors.AsType[rpctypes.EtcdError](err); ok {
		return e.Code() == codes.Unavailable
	}
	return status.Code(err) == codes.Unavailable
}
