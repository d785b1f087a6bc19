package dev

import (
	"fmt"
	"net"
	"net/netip"

	"github.com/shingle-proxy/shingle/internal/node"
	"github.com/shingle-proxy/shingle/internal/pki"
)

var (
	usualHTTPS = netip.MustParseAddrPort("127.0.0.1:8443")
	usualHTTP  = netip.MustParseAddrPort("127.0.0.1:8080")
	anyPort    = netip.MustParseAddrPort("127.0.0.1:0")
)

// A port is an address to be settled by binding it.
type port struct {
	service string
	addr    *netip.AddrPort // zero if no flag named it
	usual   netip.AddrPort
	listen  func(service string, addr netip.AddrPort) (net.Listener, error)
	net.Listener
}

// listen settles every address, and returns the listeners that are not Envoy's.
//
// Envoy's are bound here too, for a moment. That finds free ports, and catches a port
// that another Envoy has: the two would share it, and each get half of the visitors.
func (d *deployment) listen() (api, xds net.Listener, err error) {
	apiPort := &port{service: "the admin API", addr: &d.API, usual: node.DefaultAPI, listen: pki.Security{}.Listen}
	xdsPort := &port{service: "xDS", addr: &d.XDS, usual: node.DefaultXDS, listen: pki.Security{}.Listen}
	envoyPorts := []*port{
		{service: "HTTPS", addr: &d.HTTPS, usual: usualHTTPS, listen: listenAnywhere},
		{service: "HTTP", addr: &d.HTTP, usual: usualHTTP, listen: listenAnywhere},
		{service: "Envoy's health port", addr: &d.Health, usual: anyPort, listen: listenAnywhere},
		{service: "Envoy's admin interface", addr: &d.admin, usual: anyPort, listen: listenAnywhere},
	}
	defer release(envoyPorts...)

	// Those that were named go first, as one may be another's usual port.
	for _, named := range []bool{true, false} {
		for _, p := range append([]*port{apiPort, xdsPort}, envoyPorts...) {
			if p.addr.IsValid() != named {
				continue
			}
			if err := p.bind(); err != nil {
				release(apiPort, xdsPort)
				return nil, nil, err
			}
		}
	}
	return apiPort.Listener, xdsPort.Listener, nil
}

func (p *port) bind() (err error) {
	named := p.addr.IsValid()
	if !named {
		*p.addr = p.usual
	}
	p.Listener, err = p.listen(p.service, *p.addr)
	if err != nil && !named {
		p.Listener, err = p.listen(p.service, anyPort)
	}
	if err != nil {
		return err
	}
	*p.addr = netip.AddrPortFrom(p.addr.Addr(), p.Addr().(*net.TCPAddr).AddrPort().Port())
	return nil
}

func release(ports ...*port) {
	for _, p := range ports {
		if p.Listener != nil {
			p.Close()
		}
	}
}

func listenAnywhere(service string, addr netip.AddrPort) (net.Listener, error) {
	l, err := net.Listen("tcp", addr.String())
	if err != nil {
		return nil, fmt.Errorf("%s: %w", service, err)
	}
	return l, nil
}
