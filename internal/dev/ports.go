package dev

import (
	"fmt"
	"net"
	"net/netip"

	"github.com/shingle-proxy/shingle/internal/node"
)

var (
	usualHTTPS = netip.MustParseAddrPort("127.0.0.1:8443")
	usualHTTP  = netip.MustParseAddrPort("127.0.0.1:8080")
	anyPort    = netip.MustParseAddrPort("127.0.0.1:0")
)

// listen settles every address, and returns the listeners that are not Envoy's.
//
// Envoy's are bound here too, for a moment. That finds free ports, and catches a port
// that another Envoy has: the two would share it, and each get half of the visitors.
func (d *deployment) listen() (api, xds net.Listener, err error) {
	forEnvoy := func(service string, addr netip.AddrPort) (net.Listener, error) {
		l, err := net.Listen("tcp", addr.String())
		if err != nil {
			return nil, fmt.Errorf("%s: %w", service, err)
		}
		return l, nil
	}
	ports := []struct {
		service  string
		addr     *netip.AddrPort
		usual    netip.AddrPort
		listen   func(string, netip.AddrPort) (net.Listener, error)
		listener net.Listener
	}{
		{service: "the admin API", addr: &d.API, usual: node.DefaultAPI, listen: node.Listen},
		{service: "xDS", addr: &d.XDS, usual: node.DefaultXDS, listen: node.Listen},
		{service: "HTTPS", addr: &d.HTTPS, usual: usualHTTPS, listen: forEnvoy},
		{service: "HTTP", addr: &d.HTTP, usual: usualHTTP, listen: forEnvoy},
		{service: "Envoy's admin interface", addr: &d.admin, usual: anyPort, listen: forEnvoy},
	}
	defer func() {
		for i, p := range ports {
			if p.listener != nil && (err != nil || i >= 2) {
				p.listener.Close()
			}
		}
	}()

	// Those that were named go first, as one may be another's usual port.
	for i, p := range ports {
		if p.addr.IsValid() {
			if ports[i].listener, err = p.listen(p.service, *p.addr); err != nil {
				return nil, nil, err
			}
		}
	}
	for i := range ports {
		p := &ports[i]
		if !p.addr.IsValid() {
			*p.addr = p.usual
			if p.listener, err = p.listen(p.service, p.usual); err != nil {
				if p.listener, err = p.listen(p.service, anyPort); err != nil {
					return nil, nil, err
				}
			}
		}
		*p.addr = netip.AddrPortFrom(p.addr.Addr(), p.listener.Addr().(*net.TCPAddr).AddrPort().Port())
	}
	return ports[0].listener, ports[1].listener, nil
}
