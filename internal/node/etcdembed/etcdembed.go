// Package etcdembed runs a single etcd member inside the process.
package etcdembed

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/url"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3rpc"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/test/bufconn"
)

// DefaultQuota is the most that etcd advises.
const DefaultQuota = 8 << 30

// Config says where and how etcd runs.
type Config struct {
	Dir string
	// NoSync trades surviving a power cut for speed. It is for tests.
	NoSync bool
	// QuotaBytes is how large the database may grow. Zero is the default, and -1 no limit.
	QuotaBytes int64
	// Log gets etcd's errors. It may be nil.
	Log *slog.Logger
}

// An Etcd is a running member. It opens no port: whoever can write to etcd can
// mint a token, so only this process's user should.
type Etcd struct {
	etcd   *embed.Etcd
	server *grpc.Server
	pipe   *bufconn.Listener
	quota  int64
	log    *slog.Logger
}

// Start starts etcd and waits until it serves.
func Start(ctx context.Context, c Config) (*Etcd, error) {
	config := embed.NewConfig()
	config.Dir = c.Dir
	config.UnsafeNoFsync = c.NoSync
	config.ListenClientUrls, config.ListenPeerUrls, config.AdvertiseClientUrls = []url.URL{}, []url.URL{}, []url.URL{}
	config.QuotaBackendBytes = cmp.Or(c.QuotaBytes, DefaultQuota)
	config.AutoCompactionMode, config.AutoCompactionRetention = embed.CompactorModePeriodic, "10m"
	// A lone member still waits out an election before it serves.
	config.TickMs, config.ElectionMs = 20, 100
	log := cmp.Or(c.Log, slog.New(slog.DiscardHandler))
	config.ZapLoggerBuilder = embed.NewZapLoggerBuilder(zap.New(logCore{log}))

	etcd, err := embed.StartEtcd(config)
	if err != nil {
		return nil, fmt.Errorf("start etcd in %s: %w", c.Dir, err)
	}
	select {
	case <-etcd.Server.ReadyNotify():
	case <-etcd.Server.StopNotify():
		etcd.Close()
		return nil, fmt.Errorf("start etcd in %s: %w", c.Dir, errStopped)
	case <-ctx.Done():
		etcd.Close()
		return nil, fmt.Errorf("start etcd in %s: %w", c.Dir, ctx.Err())
	}
	e := &Etcd{etcd: etcd, server: v3rpc.Server(etcd.Server, nil, nil), pipe: bufconn.Listen(1 << 20), quota: config.QuotaBackendBytes, log: log}
	e.Serve(e.pipe)
	return e, nil
}

// Serve also serves clients on l, until l or e is closed.
func (e *Etcd) Serve(l net.Listener) {
	go e.server.Serve(l) //nolint:errcheck // It ends only when it is closed.
}

// Client returns a new client, which the caller closes.
func (e *Etcd) Client() (*clientv3.Client, error) { return Connect(e.pipe.DialContext) }

// Connect returns a client of a member that is reached by dial, which the caller closes.
func Connect(dial func(context.Context) (net.Conn, error)) (*clientv3.Client, error) {
	return clientv3.New(clientv3.Config{
		Endpoints:   []string{"embedded"},
		DialOptions: []grpc.DialOption{grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return dial(ctx) })},
		Logger:      zap.NewNop(),
	})
}

// Close stops etcd.
func (e *Etcd) Close() {
	e.server.Stop()
	e.etcd.Close()
}
