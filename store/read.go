package store

import (
	"context"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/shingle-proxy/shingle/store/etcdconn"
)

const (
	// readTimeout is how long a member first gets to answer a read.
	readTimeout = time.Second
	readPause   = 50 * time.Millisecond
)

// Repeat makes a request that is safe to repeat, until it is answered or ctx ends. A member
// that is frozen or has no leader costs one try, as the balancer of package etcdconn sends
// the next to another member. Tries get longer, in case etcd is only slow.
func Repeat[T any](ctx context.Context, request func(context.Context) (T, error)) (T, error) {
	for timeouts := 0; ; {
		try, cancel := context.WithTimeout(clientv3.WithRequireLeader(ctx), readTimeout*time.Duration(1+timeouts/2))
		reply, err := request(try)
		late := etcdconn.Overdue(try)
		cancel()
		switch {
		case err == nil:
			return reply, nil
		case etcdconn.Overdue(ctx), !late && !etcdconn.Unavailable(err):
			return reply, EtcdError(ctx, err)
		case late:
			timeouts++
			continue
		}
		select {
		case <-time.After(readPause):
		case <-ctx.Done():
			return reply, EtcdError(ctx, err)
		}
	}
}

// ReadRange is etcd's Get, as a [Repeat].
func ReadRange(ctx context.Context, etcd clientv3.KV, key string, options ...clientv3.OpOption) (*clientv3.GetResponse, error) {
	return Repeat(ctx, func(ctx context.Context) (*clientv3.GetResponse, error) { return etcd.Get(ctx, key, options...) })
}
