package standalone

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"syscall"

	"github.com/shingle-proxy/shingle/internal/util/unixsocket"
)

// AnyPort is whichever port of loopback is free.
var AnyPort = netip.MustParseAddrPort("127.0.0.1:0")

// An Address is where something is to listen.
type Address struct {
	netip.AddrPort
	// OrAny lets [AnyPort] do if that is taken.
	OrAny bool
}

// A port is an address to be settled by binding it.
type port struct {
	service string
	*Address
	listener net.Listener
}

// listen settles every address, and gives the shard its listeners.
//
// Envoy's are bound here too, for a moment. That finds free ports, and catches a port
// that another Envoy has: the two would share it, and each get half of the visitors.
func (d *deployment) listen() (err error) {
	if err := d.CheckAddresses(); err != nil {
		return err
	}
	d.apiCert, err = loadAPICert(d.APICert, d.Shard.Log)
	if err != nil {
		return err
	}
	api, xds := &port{service: "the admin API", Address: &d.API}, &port{service: "xDS", Address: &d.XDS}
	envoyPorts := []*port{
		{service: "HTTPS", Address: &d.HTTPS},
		{service: "HTTP", Address: &d.HTTP},
		{service: "Envoy's health port", Address: &d.Health},
		{service: "Envoy's admin interface", Address: &d.Admin},
	}
	defer release(envoyPorts...)

	err = bindAll(append([]*port{api, xds}, envoyPorts...))
	if err == nil && !d.XDS.IsValid() {
		xds.listener, err = unixsocket.Listen(d.dir.path(xdsSocket))
	}
	if err != nil {
		release(api, xds)
		return err
	}
	d.api = api.listener
	d.Shard.API, d.Shard.XDS = d.apiCert.secure(api.listener), xds.listener
	return nil
}

// CheckAddresses reports an address that is missing, or that is not safe to listen on.
func (c Config) CheckAddresses() error {
	switch {
	case !c.API.IsValid() || !c.HTTPS.IsValid() || !c.Health.IsValid():
		return errors.New("--api-addr, --https-addr and --health-addr cannot be turned off")
	case !c.API.Addr().IsLoopback() && c.APICert == KeyPair{}:
		return fmt.Errorf("the admin API carries tokens and keys, so without TLS it listens only on loopback, which %s is not; give --api-cert-file and --api-key-file", c.API.Addr())
	case c.XDS.IsValid() && !c.XDS.Addr().IsLoopback():
		return fmt.Errorf("xDS carries private keys, so it listens only on loopback, which %s is not; for Envoys on other machines, run `shingle shard`", c.XDS.Addr())
	case c.Admin.IsValid() && !c.Admin.Addr().IsLoopback():
		return fmt.Errorf("whoever reaches Envoy's admin interface can stop Envoy, so it listens only on loopback, which %s is not", c.Admin.Addr())
	}
	return nil
}

// bindAll begins with the ports that cannot move, as one may be another's first choice.
func bindAll(ports []*port) error {
	for _, movable := range []bool{false, true} {
		for _, p := range ports {
			if p.IsValid() && p.OrAny == movable {
				if err := p.bind(net.Listen); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func (p *port) bind(listen func(network, address string) (net.Listener, error)) (err error) {
	try := func(addr netip.AddrPort) {
		p.AddrPort = addr
		p.listener, err = listen("tcp", addr.String())
	}
	try(p.AddrPort)
	if errors.Is(err, syscall.EAFNOSUPPORT) && p.Addr() == netip.IPv6Unspecified() { // a kernel without IPv6
		try(netip.AddrPortFrom(netip.IPv4Unspecified(), p.Port()))
	}
	if err != nil && p.OrAny {
		try(AnyPort)
	}
	switch {
	case errors.Is(err, syscall.EACCES):
		return fmt.Errorf("%s: %w; a port below 1024 needs CAP_NET_BIND_SERVICE, which the systemd unit grants", p.service, err)
	case err != nil:
		return fmt.Errorf("%s: %w", p.service, err)
	}
	p.AddrPort = netip.AddrPortFrom(p.Addr(), p.listener.Addr().(*net.TCPAddr).AddrPort().Port())
	return nil
}

func release(ports ...*port) {
	for _, p := range ports {
		if p.listener != nil {
			p.listener.Close()
		}
	}
}
