package pki

import (
	"fmt"
	"log/slog"
	"net"
	"os"

	"golang.org/x/time/rate"
	"google.golang.org/grpc/credentials"
)

// Every user of a machine can connect to its loopback, and whoever connects to xDS or the link
// is given private keys. So without TLS, a server asks the kernel whose each connection is.

// A peerCheck admits the connections of one user, and of root, who could read its memory anyway.
type peerCheck struct {
	uid      uint32
	log      *slog.Logger
	warnings *rate.Sometimes
}

func (s Security) peerCheck() peerCheck {
	d := peerCheck{uid: uint32(os.Geteuid()), log: s.Log, warnings: &rate.Sometimes{Interval: refusalLogInterval}}
	if d.log == nil {
		d.log = slog.Default()
	}
	return d
}

func (d peerCheck) check(conn net.Conn) error {
	local, isTCP := conn.LocalAddr().(*net.TCPAddr)
	if !isTCP { // a Unix socket, which its folder guards
		return nil
	}
	uid, err := socketOwner(conn.RemoteAddr().(*net.TCPAddr).AddrPort(), local.AddrPort())
	if err == nil && uid != d.uid && uid != 0 {
		err = fmt.Errorf("it runs as user %d, and this process as %d; run both as one user, or give --tls-dir", uid, d.uid)
	}
	if err != nil {
		d.warnings.Do(func() { d.log.Warn("refused a client without TLS", "addr", local.String(), "error", err) })
	}
	return err
}

// localCredentials are plaintext behind a peer check.
type localCredentials struct {
	credentials.TransportCredentials
	peerCheck
}

func (c localCredentials) ServerHandshake(conn net.Conn) (net.Conn, credentials.AuthInfo, error) {
	if err := c.check(conn); err != nil {
		return nil, nil, err
	}
	return c.TransportCredentials.ServerHandshake(conn)
}

func (c localCredentials) Clone() credentials.TransportCredentials { return c }

// A localListener closes the connections that its peer check refuses.
type localListener struct {
	net.Listener
	peerCheck
}

func (l localListener) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if err != nil || l.check(conn) == nil {
			return conn, err
		}
		conn.Close()
	}
}
