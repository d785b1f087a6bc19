package pki

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"log/slog"
	"net"
	"net/netip"

	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
)

const remedy = "give --tls-dir, or --insecure-plaintext if the network is protected in some other way"

// Security is how a process protects its connections. The zero Security is plaintext,
// keeps to loopback, and admits no peer of another user.
type Security struct {
	Identity *Identity
	// Insecure lets plaintext leave the machine, and admits anyone.
	Insecure bool
	// Log is told of the peers that plaintext refuses. It may be nil.
	Log *slog.Logger
}

// Require reports an identity that does not have the role. Plaintext has no roles.
func (s Security) Require(role Role) error {
	if id := s.Identity; id != nil && id.role != role {
		return fmt.Errorf("the certificate in %s is for %s, and this process needs one for %s", id.dir, id.role, role)
	}
	return nil
}

// Listen listens for a service in plain TCP, if s can protect it at addr. That is then
// for [Security.ServerCredentials] or [Security.APIListener] to do.
func (s Security) Listen(service string, addr netip.AddrPort) (net.Listener, error) {
	if !addr.IsValid() {
		return nil, fmt.Errorf("%s needs an address to listen on", service)
	}
	if !s.permits(addr.Addr()) {
		return nil, fmt.Errorf("%s carries secrets, so without TLS it listens only on loopback, which %s is not; %s", service, addr.Addr(), remedy)
	}
	l, err := net.Listen("tcp", addr.String())
	if err != nil {
		return nil, fmt.Errorf("%s: %w", service, err)
	}
	return l, nil
}

func (s Security) permits(addr netip.Addr) bool {
	return s.Identity != nil || s.Insecure || addr.IsLoopback()
}

// ServerCredentials admit the clients that have one of the given roles, or without TLS,
// those of this process's user.
func (s Security) ServerCredentials(peers ...Role) credentials.TransportCredentials {
	switch {
	case s.Identity != nil:
		return credentials.NewTLS(s.Identity.serverConfig(peers))
	case s.Insecure:
		return insecure.NewCredentials()
	}
	return localCredentials{insecure.NewCredentials(), s.peerCheck()}
}

// PeerListener does the same for a gRPC server that takes no credentials.
func (s Security) PeerListener(l net.Listener, peers ...Role) net.Listener {
	switch {
	case s.Identity != nil:
		return tls.NewListener(l, s.Identity.serverConfig(peers))
	case s.Insecure:
		return l
	}
	return localListener{l, s.peerCheck()}
}

func (id *Identity) serverConfig(peers []Role) *tls.Config {
	return &tls.Config{
		MinVersion:             tls.VersionTLS13,
		NextProtos:             []string{"h2"},
		GetCertificate:         id.serverCertificate,
		SessionTicketsDisabled: true,                  // so that every connection proves a current certificate
		ClientAuth:             tls.RequestClientCert, // VerifyConnection requires it, under the roots of the moment
		VerifyConnection: func(state tls.ConnectionState) error {
			err := id.checkPeer(state.PeerCertificates, x509.ExtKeyUsageClientAuth, peers...)
			if err != nil {
				id.refused(err)
			}
			return err
		},
	}
}

// ClientCredentials accept a server that has the given role, at whatever address.
func (s Security) ClientCredentials(peer Role) credentials.TransportCredentials {
	id := s.Identity
	if id == nil {
		return plaintext{insecure.NewCredentials(), s}
	}
	return credentials.NewTLS(&tls.Config{
		MinVersion:           tls.VersionTLS13,
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &id.current().pair, nil },
		InsecureSkipVerify:   true, // the usual check is of the address, under roots that never change
		VerifyConnection: func(state tls.ConnectionState) error {
			return id.checkPeer(state.PeerCertificates, x509.ExtKeyUsageServerAuth, peer)
		},
	})
}

// APIListener adds TLS to l if there is an identity. It asks for no client certificate,
// as the API's callers have tokens.
func (s Security) APIListener(l net.Listener) net.Listener {
	if s.Identity == nil {
		return l
	}
	return tls.NewListener(l, &tls.Config{
		MinVersion:     tls.VersionTLS12,
		GetCertificate: s.Identity.serverCertificate,
		NextProtos:     []string{"h2", "http/1.1"},
	})
}

func (id *Identity) serverCertificate(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	return &id.current().pair, nil
}

// plaintext judges the address that was reached, since a name may resolve to any.
type plaintext struct {
	credentials.TransportCredentials
	security Security
}

func (p plaintext) ClientHandshake(ctx context.Context, authority string, conn net.Conn) (net.Conn, credentials.AuthInfo, error) {
	remote, _ := netip.ParseAddrPort(conn.RemoteAddr().String()) // zero, and so not loopback, unless it is IP
	if !p.security.permits(remote.Addr()) {
		return nil, nil, fmt.Errorf("without TLS, secrets travel only on loopback, which %s is not; %s", conn.RemoteAddr(), remedy)
	}
	return p.TransportCredentials.ClientHandshake(ctx, authority, conn)
}

func (p plaintext) Clone() credentials.TransportCredentials { return p }
