package node

import (
	"fmt"
	"net"
	"net/netip"
)

// The addresses that clients and Envoys expect unless told otherwise.
var (
	DefaultAPI = netip.MustParseAddrPort("127.0.0.1:7700")
	DefaultXDS = netip.MustParseAddrPort("127.0.0.1:7701")
)

// Listen listens for one of a node's services. It keeps to loopback, since the API
// carries tokens and xDS private keys, and neither has TLS.
func Listen(service string, addr netip.AddrPort) (net.Listener, error) {
	if !addr.Addr().IsLoopback() {
		return nil, fmt.Errorf("%s carries secrets without TLS, so it listens only on loopback, which %s is not", service, addr.Addr())
	}
	l, err := net.Listen("tcp", addr.String())
	if err != nil {
		return nil, fmt.Errorf("%s: %w", service, err)
	}
	return l, nil
}
