// Package etcdembed runs a single etcd member inside the process.
package etcdembed

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/url"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3rpc"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/test/bufconn"
)

// Config says where and how etcd runs.
type Config struct {
	Dir string
	// NoSync trades surviving a power cut for speed. It is for tests.
	NoSync bool
	// QuotaBytes is how large the database may grow. Zero means 8 GiB.
	QuotaBytes int64
}

// An Etcd is a running member. It opens no port: whoever can write to etcd can
// mint a token, so only this process should.
type Etcd struct {
	etcd   *embed.Etcd
	server *grpc.Server
	pipe   *bufconn.Listener
}

// Start starts etcd and waits until it serves.
func Start(ctx context.Context, c Config) (*Etcd, error) {
	config := embed.NewConfig()
	config.Dir = c.Dir
	config.UnsafeNoFsync = c.NoSync
	config.ListenClientUrls, config.ListenPeerUrls, config.AdvertiseClientUrls = []url.URL{}, []url.URL{}, []url.URL{}
	config.QuotaBackendBytes = cmp.Or(c.QuotaBytes, 8<<30)
	config.AutoCompactionMode, config.AutoCompactionRetention = embed.CompactorModePeriodic, "10m"
	// A lone member still waits out an election before it serves.
	config.TickMs, config.ElectionMs = 20, 100
	// What goes wrong comes back as an error from the call that it concerns.
	config.ZapLoggerBuilder = embed.NewZapLoggerBuilder(zap.NewNop())

	etcd, err := embed.StartEtcd(config)
	if err != nil {
		return nil, fmt.Errorf("start etcd in %s: %w", c.Dir, err)
	}
	select {
	case <-etcd.Server.ReadyNotify():
	case <-ctx.Done():
		etcd.Close()
		return nil, fmt.Errorf("start etcd in %s: %w", c.Dir, ctx.Err())
	}
	e := &Etcd{etcd: etcd, server: v3rpc.Server(etcd.Server, nil, nil), pipe: bufconn.Listen(1 << 20)}
	e.Serve(e.pipe)
	return e, nil
}

// Serve also serves clients on l, until l or e is closed.
func (e *Etcd) Serve(l net.Listener) {
	go e.server.Serve(l) //nolint:errcheck // It ends only when it is closed.
}

// Client returns a new client, which the caller closes.
func (e *Etcd) Client() (*clientv3.Client, error) {
	dial := func(ctx context.Context, _ string) (net.Conn, error) { return e.pipe.DialContext(ctx) }
	return clientv3.New(clientv3.Config{
		Endpoints:   []string{"embedded"},
		DialOptions: []grpc.DialOption{grpc.WithContextDialer(dial)},
		Logger:      zap.NewNop(),
	})
}

// Close stops etcd.
func (e *Etcd) Close() {
	e.server.Stop()
	e.etcd.Close()
}
