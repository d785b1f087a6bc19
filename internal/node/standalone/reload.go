package standalone

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"github.com/shingle-proxy/shingle/internal/envoy/envoyproc"
	"github.com/shingle-proxy/shingle/internal/util/unixsocket"
	"github.com/shingle-proxy/shingle/internal/util/wake"
)

// A reload has four steps, and Envoy has the visitors' ports open through all of them:
//
//  1. The new program, in a process of its own, checks its settings and its Envoy, and sends a
//     request to the running one.
//  2. That one stops its shard and etcd, and replaces itself with the new program. See [handover].
//  3. The new program starts etcd and the shard, to which the old Envoy reconnects.
//  4. It starts a new Envoy, which takes the ports over, and then answers the request.
//
// The request and the answer pass between releases, so fields may only be added.

const (
	requestTimeout = 10 * time.Second
	maxRequest     = 64 << 10
)

// A request has the settings that a reload cannot change.
type request struct {
	Addresses addresses
	// Workers is among them as each has sockets of its own, on which connections may wait.
	Workers           int
	KeyFile           string
	HotRestartVersion string
}

type addresses struct{ API, XDS, Admin, HTTPS, HTTP, Health netip.AddrPort }

func (c Config) addresses() addresses {
	return addresses{c.API.AddrPort, c.XDS.AddrPort, c.Admin.AddrPort, c.HTTPS.AddrPort, c.HTTP.AddrPort, c.Health.AddrPort}
}

func (c Config) request(hotRestartVersion string) request {
	return request{c.addresses(), c.Workers, c.KeyFile, hotRestartVersion}
}

// allows reports why a deployment that runs with r cannot be reloaded with next.
func (r request) allows(next request) error {
	switch {
	case r.HotRestartVersion == "" || next.HotRestartVersion != r.HotRestartVersion:
		return errors.New("this Envoy cannot take over from the running one by hot restart, so it takes a restart")
	case next != r:
		return errors.New("a change of --api-addr, --https-addr, --http-addr, --health-addr, --admin-addr, --envoy-workers or --key-file takes a restart")
	}
	return nil
}

type answer struct{ Error string }

// Reload has the deployment that runs in c.Dir replace its program, its Envoy and its settings
// with what is installed now. It returns once the new Envoy serves.
func Reload(ctx context.Context, c Config) (err error) {
	d := &deployment{Config: c}
	d.dir.root, err = filepath.Abs(c.Dir)
	if err != nil {
		return err
	}
	req, err := d.rehearse(ctx)
	if err != nil {
		return fmt.Errorf("nothing was changed: %w", err)
	}
	conn, err := unixsocket.Dial(ctx, d.dir.path(reloadSocket))
	if err != nil {
		return fmt.Errorf("no shingle that can reload runs in %s, so start or restart it: %w", d.dir.root, err)
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	var a answer
	if err = json.NewEncoder(conn).Encode(req); err == nil {
		err = json.NewDecoder(conn).Decode(&a)
	}
	switch {
	case err != nil:
		return fmt.Errorf("shingle did not say how the reload ended; see its log: %w", err)
	case a.Error != "":
		return errors.New(a.Error)
	}
	return nil
}

// rehearse finds what would keep d from starting, as far as it can while another runs.
func (d *deployment) rehearse(ctx context.Context) (req request, err error) {
	if err := d.dir.checkOwner(); err != nil {
		return req, err
	}
	if err := d.dir.checkFormat(); err != nil {
		return req, err
	}
	d.Envoy, err = envoyproc.Find(d.Envoy)
	if err != nil {
		return req, err
	}
	if _, err := loadAPICert(d.APICert, d.Shard.Log); err != nil {
		return req, err
	}
	s, err := d.supervisor()
	if err != nil {
		return req, err
	}
	version, err := envoyproc.Rehearse(ctx, s.Envoy)
	return d.request(version), err
}

// allowReloads readies d for reloads, before its addresses are settled.
func (d *deployment) allowReloads(ctx context.Context) error {
	version, err := envoyproc.HotRestartVersion(ctx, d.Envoy)
	if err != nil {
		return err
	}
	d.lineage = &envoyproc.Lineage{SocketPath: hotRestartSockets, Overlap: d.ReloadDrainTimeout}
	d.running, d.ready = d.request(version), make(chan struct{})
	d.program, err = ownPath()
	return err
}

// runUntilReload is [deployment.runStore], but ends in a handover if a reload is asked for.
func (d *deployment) runUntilReload(ctx context.Context) error {
	requests, err := unixsocket.Listen(d.dir.path(reloadSocket))
	if err != nil {
		return err
	}
	running, stop := context.WithCancelCause(ctx)
	context.AfterFunc(running, func() { requests.Close() })
	var next *handover
	var reloads sync.WaitGroup
	reloads.Go(func() {
		next = d.awaitReload(running, requests)
		if next != nil {
			stop(envoyproc.ErrHandover)
		}
	})
	err = d.runStore(running)
	stop(nil)
	reloads.Wait()
	if next == nil || ctx.Err() != nil {
		return err
	}
	return d.handOver(next)
}

// becameReady answers the reload that started this program, if one did, and lets in the next.
func (d *deployment) becameReady(takeover error) {
	if takeover != nil {
		takeover = fmt.Errorf("the old Envoy still serves, and it may take a restart to replace it: %w", takeover)
	}
	if d.caller != nil {
		reply(d.caller, takeover)
	}
	if d.ready != nil {
		close(d.ready)
	}
}

// awaitReload returns the handover for the first request that can be granted, or nil when l is closed.
func (d *deployment) awaitReload(ctx context.Context, l net.Listener) *handover {
	select {
	case <-d.ready:
	case <-ctx.Done():
	}
	for {
		caller, err := l.Accept()
		if errors.Is(err, net.ErrClosed) {
			return nil
		} else if err != nil { // as when the process is out of files
			wake.Sleep(ctx, time.Second)
			continue
		}
		var h *handover
		if err = d.admit(ctx, caller); err == nil {
			h, err = d.prepareHandover(caller.(syscall.Conn))
		}
		if err == nil {
			return h
		}
		d.Shard.Log.Warn("not reloading", "reason", err)
		reply(caller, fmt.Errorf("nothing was changed: %w", err))
	}
}

func (d *deployment) admit(ctx context.Context, caller net.Conn) error {
	var next request
	_ = caller.SetReadDeadline(time.Now().Add(requestTimeout)) // if that fails, so does reading
	if err := json.NewDecoder(io.LimitReader(caller, maxRequest)).Decode(&next); err != nil {
		return fmt.Errorf("read the request: %w", err)
	}
	if err := d.running.allows(next); err != nil {
		return err
	}
	if _, err := exec.LookPath(d.program); err != nil {
		return err
	}
	d.Shard.Log.Info("reloading, once any Envoy that an earlier reload replaced has no connections")
	return d.lineage.AwaitPrevious(ctx)
}

func reply(caller io.WriteCloser, err error) {
	var a answer
	if err != nil {
		a.Error = err.Error()
	}
	_ = json.NewEncoder(caller).Encode(a) // it fails only if the caller has gone
	caller.Close()
}
