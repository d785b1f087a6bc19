package pki

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"syscall"
)

// KnowsUsers is whether the system tells whose a connection on loopback is. If not, a server
// without TLS refuses them all.
const KnowsUsers = true

// These follow sock_diag(7).
const (
	sockDiagByFamily = 20
	tcpEstablished   = 1
	noCookie         = ^uint32(0)
)

type diagID struct {
	SourcePort, DestinationPort [2]byte // in network order
	Source, Destination         [16]byte
	Interface                   uint32
	Cookie                      [2]uint32
}

type diagRequest struct {
	Header                   syscall.NlMsghdr
	Family, Protocol, Ext, _ uint8
	States                   uint32
	ID                       diagID
}

type diagReply struct {
	Header                                syscall.NlMsghdr
	Family, State, Timer, Retransmissions uint8
	ID                                    diagID
	Expires, Unread, Unsent, UID, Inode   uint32
}

// socketOwner returns the user of this machine's socket that is connected from one address to another.
func socketOwner(from, to netip.AddrPort) (uid uint32, err error) {
	req := diagRequest{Family: syscall.AF_INET6, Protocol: syscall.IPPROTO_TCP, ID: diagID{Cookie: [2]uint32{noCookie, noCookie}}}
	req.Header = syscall.NlMsghdr{Len: uint32(binary.Size(req)), Type: sockDiagByFamily, Flags: syscall.NLM_F_REQUEST}
	if from.Addr().Unmap().Is4() {
		req.Family = syscall.AF_INET
	}
	binary.BigEndian.PutUint16(req.ID.SourcePort[:], from.Port())
	binary.BigEndian.PutUint16(req.ID.DestinationPort[:], to.Port())
	copy(req.ID.Source[:], from.Addr().Unmap().AsSlice())
	copy(req.ID.Destination[:], to.Addr().Unmap().AsSlice())

	reply, err := askKernel(req)
	if err != nil {
		return 0, fmt.Errorf("the kernel does not tell its user: %w; give --tls-dir", err)
	}
	// A socket that has been closed seems to be root's, though what it sent can still be read.
	// And where there is no such connection, the kernel may answer with a listener on its port.
	if reply.State != tcpEstablished || reply.Inode == 0 {
		return 0, errors.New("it has closed the connection")
	}
	return reply.UID, nil
}

func askKernel(req diagRequest) (reply diagReply, err error) {
	fd, err := syscall.Socket(syscall.AF_NETLINK, syscall.SOCK_DGRAM|syscall.SOCK_CLOEXEC, syscall.NETLINK_INET_DIAG)
	if err != nil {
		return reply, err
	}
	defer syscall.Close(fd)
	encoded, err := binary.Append(nil, binary.NativeEndian, req)
	if err != nil {
		return reply, err
	}
	if err := syscall.Sendto(fd, encoded, 0, &syscall.SockaddrNetlink{Family: syscall.AF_NETLINK}); err != nil {
		return reply, err
	}
	answer := make([]byte, 1024)
	if _, _, err := syscall.Recvfrom(fd, answer, syscall.MSG_DONTWAIT); err != nil { // the kernel has answered within Sendto
		return reply, err
	}
	if _, err := binary.Decode(answer, binary.NativeEndian, &reply); err != nil {
		return reply, err
	}
	if reply.Header.Type != sockDiagByFamily {
		return reply, syscall.Errno(-int32(binary.NativeEndian.Uint32(answer[syscall.SizeofNlMsghdr:])))
	}
	return reply, nil
}
