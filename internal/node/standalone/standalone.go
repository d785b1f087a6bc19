// Package standalone runs all of Shingle on one machine: an embedded etcd, a shard and an
// Envoy. It is both `shingle standalone` and `shingle dev`, which differ in their settings.
package standalone

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"
	"golang.org/x/sync/errgroup"

	"github.com/shingle-proxy/shingle/internal/acme/issuing"
	"github.com/shingle-proxy/shingle/internal/envoy/envoyproc"
	"github.com/shingle-proxy/shingle/internal/envoy/render"
	"github.com/shingle-proxy/shingle/internal/node"
	"github.com/shingle-proxy/shingle/internal/node/etcdembed"
	"github.com/shingle-proxy/shingle/internal/util/liveness"
	"github.com/shingle-proxy/shingle/internal/util/unixsocket"
	"github.com/shingle-proxy/shingle/shard/fleet"
)

// shardID is in the store's list of members, so it stays the same whichever command runs.
const shardID = "standalone"

// Config is what [Run] needs.
type Config struct {
	// Name is the command's, and is given to its Envoy and its token.
	Name string
	// Dir holds everything that is kept.
	Dir string
	// KeyFile is empty for the one in Dir.
	KeyFile   string
	EtcdQuota int64

	// Shard needs no ID, Store, Dir, Issuer, Ledger, Ready, or listener for the API or xDS.
	Shard node.Shard
	// LocalCA has certificates issued by a CA of the store's own.
	LocalCA bool
	// Sample adds a domain that is served by a built-in origin. It needs LocalCA, and no APICert.
	Sample bool

	// API is on loopback unless there is an APICert.
	API     Address
	APICert KeyPair
	// XDS and Envoy's Admin are zero for Unix sockets, where the machine's other users can
	// neither read private keys nor stop Envoy.
	XDS, Admin Address
	// These are Envoy's. Only HTTP may be zero.
	HTTPS, HTTP, Health Address

	// Envoy is its binary. See [envoyproc.Find].
	Envoy   string
	Workers int
	// Settings need no addresses. Unless it is set, the public HTTPS port is that of HTTPS.
	Settings render.Settings
	// OriginRoots is empty for the machine's own.
	OriginRoots    string
	MaxConnections uint32
	MaxMemory      int64
	DrainTimeout   time.Duration
	// ReloadDrainTimeout is how long an Envoy that a reload has replaced goes on with its
	// connections. If it is zero there are no reloads. Otherwise XDS must be zero and Out a
	// file, and the program must run under [reexec.Main].
	ReloadDrainTimeout time.Duration

	// Out gets an access log that is for standard output, and with Greet, directions for a person.
	Out   io.Writer
	Greet bool
}

// A deployment is one run.
type deployment struct {
	Config
	dir     dataDir
	apiCert *apiCert     // nil without TLS
	api     net.Listener // beneath any TLS
	envoy   envoyproc.Supervisor

	// These are zero if there are no reloads.
	lineage *envoyproc.Lineage
	program string // its path
	running request
	ready   chan struct{}  // closed once Envoy serves
	caller  io.WriteCloser // of the reload that started this program, if one did

	sampleOrigin string // its URL, once it listens
}

// Run serves until ctx ends, and then returns nil, with Envoy drained and stopped. After a
// [Reload] it does not return, as the process has become another program.
func Run(ctx context.Context, c Config) error {
	d := &deployment{Config: c}
	if err := d.run(ctx); ctx.Err() == nil || !errors.Is(err, context.Canceled) {
		return err
	}
	return nil
}

func (d *deployment) run(ctx context.Context) (err error) {
	d.Envoy, err = envoyproc.Find(d.Envoy)
	if err != nil {
		return err
	}
	if d.ReloadDrainTimeout > 0 {
		if err := d.allowReloads(ctx); err != nil {
			return err
		}
	}
	if err := d.open(); err != nil {
		return err
	}
	defer d.dir.close()
	if d.dir.isShared() {
		d.Shard.Log.Warn("every user of this machine can write in the data folder, and so could take its keys; run chmod 700 on it", "data", d.dir.root)
	}
	defer d.Shard.API.Close()
	defer d.Shard.XDS.Close()
	d.Shard.Ledger, err = openLedger(d.dir.root)
	if err != nil {
		return err
	}
	defer d.Shard.Ledger.Close()
	d.envoy, err = d.supervisor()
	if err != nil {
		return err
	}
	d.Shard.Liveness = new(liveness.Monitor)
	alive, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	go feedWatchdog(alive, d.Shard.Liveness)

	if d.lineage == nil {
		return d.runStore(ctx)
	}
	defer d.lineage.Stop()
	return d.runUntilReload(ctx)
}

// open takes the data folder and the ports.
func (d *deployment) open() (err error) {
	if text := os.Getenv(handoverVariable); text != "" && d.lineage != nil {
		return d.inherit(text)
	}
	d.dir, err = lockDataDir(d.Dir)
	if err != nil {
		return err
	}
	if err = d.listen(); err != nil {
		d.dir.close()
	}
	return err
}

// runStore runs etcd, and the shard on that.
func (d *deployment) runStore(ctx context.Context) error {
	etcd, err := etcdembed.Start(ctx, etcdembed.Config{Dir: d.dir.path(etcdDir), QuotaBytes: d.EtcdQuota, Log: d.Shard.Log})
	if err != nil {
		return err
	}
	defer etcd.Close()
	client, err := etcd.Client()
	if err != nil {
		return err
	}
	defer client.Close()
	d.Shard.Store, err = d.dir.openStore(ctx, client, d.KeyFile, d.Shard.Log)
	if err != nil {
		return err
	}
	tools, err := unixsocket.Listen(d.dir.path(etcdSocket))
	if err != nil {
		return err
	}
	etcd.Serve(tools)

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return etcd.Maintain(ctx) })
	group.Go(func() error { return d.runShard(ctx) })
	return group.Wait()
}

// runShard runs the shard, and once that is ready, Envoy. They stop in the opposite order,
// since an Envoy that drains may still ask for names.
func (d *deployment) runShard(ctx context.Context) error {
	shardCtx, stopShard := context.WithCancel(context.WithoutCancel(ctx))
	defer stopShard()
	keepShard := context.AfterFunc(ctx, stopShard)

	c := d.Shard
	c.ID, c.Dir = shardID, d.dir.path(shardDir)
	c.Countries = d.Settings.CountryDatabase != ""
	c.HandoverTimeout = time.Second // there is nobody to wait for
	if d.lineage != nil {           // an Envoy that a hot restart ends says no goodbye
		c.Supervised = fleet.Supervised{ID: d.Name, Running: d.lineage.Running}
	}
	if d.LocalCA {
		c.Issuer = issuing.NewLocal(c.Store)
	}
	c.Ready = func(shardRuns context.Context) error {
		keepShard()
		defer stopShard()
		serving, stop := context.WithCancel(ctx)
		defer stop()
		defer context.AfterFunc(shardRuns, stop)()
		return d.serve(serving)
	}
	return node.RunShard(shardCtx, c)
}

// serve runs Envoy, and says that all is ready once it is.
func (d *deployment) serve(ctx context.Context) error {
	token, err := d.operatorToken(ctx)
	if err != nil {
		return err
	}
	if d.LocalCA {
		root, err := issuing.NewLocal(d.Shard.Store).RootPEM(ctx)
		if err != nil {
			return err
		}
		if err := d.dir.write(caFile, root); err != nil {
			return err
		}
	}
	if d.Sample {
		stop, err := d.addSample(ctx, token)
		if err != nil {
			return fmt.Errorf("add the sample domain: %w", err)
		}
		defer stop()
	}
	return d.envoy.Run(ctx, func(takeover error) error {
		if err := d.dir.write(envFile, d.env(token)); err != nil {
			return err
		}
		if _, err := daemon.SdNotify(false, daemon.SdNotifyReady); err != nil {
			d.Shard.Log.Warn("cannot tell systemd that all is ready", "error", err)
		}
		d.becameReady(takeover)
		return d.greet(token)
	})
}
