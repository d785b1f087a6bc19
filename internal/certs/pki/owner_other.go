//go:build !linux

package pki

import (
	"errors"
	"net/netip"
)

// KnowsUsers is whether the system tells whose a connection on loopback is. If not, a server
// without TLS refuses them all.
const KnowsUsers = false

func socketOwner(_, _ netip.AddrPort) (uint32, error) {
	return 0, errors.New("only Linux tells which user a connection is from; give --tls-dir, or --insecure-plaintext if you trust all of the machine's users")
}
