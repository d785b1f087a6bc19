package pki

import (
	"context"
	"io"
	"log/slog"
	"net"
	"os"
	"syscall"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"

	"github.com/shingle-proxy/shingle/internal/testkit/harness"
)

// stranger returns a dialer whose connections are another user's than d's. Only root can give
// a socket away, so for anyone else it is d that changes.
func stranger(d *peerCheck) *net.Dialer {
	if os.Geteuid() != 0 {
		d.uid++
		return new(net.Dialer)
	}
	return &net.Dialer{Control: func(_, _ string, raw syscall.RawConn) (err error) {
		_ = raw.Control(func(fd uintptr) { err = syscall.Fchown(int(fd), 12345, -1) })
		return err
	}}
}

func TestPlaintextIsRefusedToTheMachinesOtherUsers(t *testing.T) {
	for name, guard := range map[string]func(Security, net.Listener) (net.Listener, grpc.ServerOption, *net.Dialer){
		"credentials": func(s Security, l net.Listener) (net.Listener, grpc.ServerOption, *net.Dialer) {
			creds := s.ServerCredentials(Envoy).(localCredentials)
			dialer := stranger(&creds.peerCheck)
			return l, grpc.Creds(creds), dialer
		},
		"listener": func(s Security, l net.Listener) (net.Listener, grpc.ServerOption, *net.Dialer) {
			guarded := s.PeerListener(l, Shard).(localListener)
			dialer := stranger(&guarded.peerCheck)
			return guarded, grpc.Creds(insecure.NewCredentials()), dialer
		},
	} {
		t.Run(name, func(t *testing.T) {
			p := party{log: new(harness.Log)}
			p.Log = slog.New(slog.NewTextHandler(p.log, nil))
			l, err := p.Listen("the test", loopback)
			must(t, err)
			l, option, dialer := guard(p.Security, l)
			server := grpc.NewServer(option)
			healthv1.RegisterHealthServer(server, health.NewServer())
			go server.Serve(l) //nolint:errcheck // it ends with the test
			defer server.Stop()

			conn, err := grpc.NewClient("passthrough:///"+l.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()),
				grpc.WithContextDialer(func(ctx context.Context, addr string) (net.Conn, error) { return dialer.DialContext(ctx, "tcp", addr) }))
			must(t, err)
			defer conn.Close()
			_, err = healthv1.NewHealthClient(conn).Check(t.Context(), new(healthv1.HealthCheckRequest))
			fails(t, err, "Unavailable")
			p.loggedOnce(t, "run both as one user, or give --tls-dir")
		})
	}
}

func TestAConnectionIsNobodysOnceItIsClosed(t *testing.T) {
	l, err := Security{}.Listen("the test", loopback)
	must(t, err)
	defer l.Close()
	client, err := net.Dial("tcp", l.Addr().String())
	must(t, err)
	conn, err := l.Accept()
	must(t, err)
	defer conn.Close()

	d := Security{Log: slog.New(slog.DiscardHandler)}.peerCheck()
	must(t, d.check(conn))
	client.Close()
	_, err = io.ReadAll(conn)
	must(t, err)
	fails(t, d.check(conn), "closed the connection")
}
