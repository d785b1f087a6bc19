//go:build !linux

package network

import (
	"errors"
	"net"
)

func peerInode(net.Conn) (uint32, error) { return 0, errors.ErrUnsupported }

func hasSocket(int, uint32) bool { return false }
