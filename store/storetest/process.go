package storetest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/shingle-proxy/shingle/internal/node/etcdembed"
)

// binaryVariable names an etcd binary for fixtures to run, in place of the release that is embedded.
const binaryVariable = "SHINGLE_TEST_ETCD"

// A member is an etcd cluster of one.
type member interface {
	Client() (*clientv3.Client, error)
	Serve(net.Listener)
	CopyTo(dir string) error
	Close()
}

func startMember(tb testing.TB, config etcdembed.Config) member {
	tb.Helper()
	if binary := os.Getenv(binaryVariable); binary != "" {
		return startProcess(tb, binary, config)
	}
	embedded, err := etcdembed.Start(tb.Context(), config)
	must(tb, err)
	return embedded
}

// A process is a member that runs from a binary. It listens on Unix sockets, as etcd does not
// say which port it was given.
type process struct {
	cmd          *exec.Cmd
	data, socket string
	ctx          context.Context // ends with Close
	cancel       context.CancelFunc
	forwarding   sync.WaitGroup
}

func startProcess(tb testing.TB, binary string, config etcdembed.Config) *process {
	tb.Helper()
	sockets, err := os.MkdirTemp("", "etcd") //nolint:usetesting // A test's own folder can be too long for a socket's path.
	must(tb, err)
	tb.Cleanup(func() { os.RemoveAll(sockets) })
	const clients, peers = "unix://clients:0", "unix://peers:0" // files in its working directory
	p := &process{data: config.Dir, socket: filepath.Join(sockets, "clients:0")}
	p.ctx, p.cancel = context.WithCancel(context.Background())
	p.cmd = exec.CommandContext(p.ctx, binary, "--data-dir", config.Dir, "--log-level", "fatal",
		"--listen-client-urls", clients, "--advertise-client-urls", clients,
		"--listen-peer-urls", peers, "--initial-advertise-peer-urls", peers, "--initial-cluster", "default="+peers,
		"--heartbeat-interval", "20", "--election-timeout", "100",
		"--quota-backend-bytes", fmt.Sprint(cmp.Or(config.QuotaBytes, etcdembed.DefaultQuota)))
	p.cmd.Dir, p.cmd.Stderr = sockets, os.Stderr
	must(tb, p.cmd.Start())
	return p
}

// dial waits for etcd to listen.
func (p *process) dial(ctx context.Context) (net.Conn, error) {
	for {
		conn, err := new(net.Dialer).DialContext(ctx, "unix", p.socket)
		if err == nil || ctx.Err() != nil {
			return conn, err
		}
		time.Sleep(10 * time.Millisecond)
	}
}

func (p *process) Client() (*clientv3.Client, error) { return etcdembed.Connect(p.dial) }

func (p *process) Serve(l net.Listener) {
	context.AfterFunc(p.ctx, func() { l.Close() })
	p.forwarding.Go(func() {
		for client, err := l.Accept(); err == nil; client, err = l.Accept() {
			p.forwarding.Go(func() { p.forward(client) })
		}
	})
}

func (p *process) forward(client net.Conn) {
	defer client.Close()
	etcd, err := p.dial(p.ctx)
	if err != nil {
		return
	}
	p.forwarding.Go(func() {
		defer etcd.Close()
		_, _ = io.Copy(etcd, client) // either end sees the other go
	})
	_, _ = io.Copy(client, etcd)
}

// CopyTo copies what a crash would leave.
func (p *process) CopyTo(dir string) error {
	if err := p.cmd.Process.Signal(syscall.SIGSTOP); err != nil {
		return err
	}
	return errors.Join(os.CopyFS(dir, os.DirFS(p.data)), p.cmd.Process.Signal(syscall.SIGCONT))
}

func (p *process) Close() {
	p.cancel()
	_ = p.cmd.Wait() // it has been killed
	p.forwarding.Wait()
}
