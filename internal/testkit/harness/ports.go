package harness

import (
	"errors"
	"net"
	"net/netip"
	"os"
	"sync/atomic"
)

// The ports handed out are below those that kernels choose by themselves, so one stays
// free while the process that is to have it starts, or restarts. Programs that run
// side by side begin at different places among them.
const (
	firstPort = 10_000
	portCount = 20_000
)

var portsTried atomic.Int64

// FreeAddr returns a loopback address that is free, and that it has not returned before.
func FreeAddr() (netip.AddrPort, error) {
	for range 1000 {
		offset := (int64(os.Getpid())*7919 + portsTried.Add(1)) % portCount
		addr := netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), uint16(firstPort+offset))
		if l, err := net.Listen("tcp", addr.String()); err == nil {
			return addr, l.Close()
		}
	}
	return netip.AddrPort{}, errors.New("no loopback port is free")
}

// Reserve sets each of addrs to a free loopback address.
func Reserve(addrs ...*netip.AddrPort) (err error) {
	for _, addr := range addrs {
		*addr, err = FreeAddr()
		if err != nil {
			return err
		}
	}
	return nil
}
