package origin

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"time"
)

// dialTimeout is for each address, so that one that drops packets leaves time for the next.
const dialTimeout = 5 * time.Second

// ErrNoAddress does not say which addresses a name has, as those may be the platform's own.
var ErrNoAddress = errors.New("the host has no address in DNS, or none that is public or that the operator has allowed")

// Dial connects to a host and port by the rules for origins. It dials the very addresses that it
// has checked, so a name cannot pass the check and then resolve to another.
func (r *Resolver) Dial(ctx context.Context, network, address string) (conn net.Conn, err error) {
	host, portText, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	port, err := strconv.ParseUint(portText, 10, 16)
	if err != nil {
		return nil, err
	}
	var addrs []netip.Addr
	if addr, notAddress := netip.ParseAddr(host); notAddress != nil {
		if addrs, _, err = (&search{Resolver: r, name: host, policy: r.Policy}).resolve(ctx); err != nil {
			return nil, fmt.Errorf("%w: %w", ErrNoAddress, err)
		}
	} else if r.Policy.Allows(addr) {
		addrs = append(addrs, addr)
	}
	err = ErrNoAddress
	for _, addr := range addrs {
		conn, err = (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, network, netip.AddrPortFrom(addr, uint16(port)).String())
		if err == nil {
			break
		}
	}
	return conn, err
}
