package network

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"syscall"
)

// A diagRequest is a netlink header and an inet_diag_req_v2, as in sock_diag(7).
type diagRequest struct {
	syscall.NlMsghdr
	Family, Protocol            uint8
	_                           [2]byte
	States                      uint32
	SourcePort, DestinationPort [2]byte // big-endian
	Source, Destination         [16]byte
	_                           uint32
	Cookie                      uint64
}

const (
	sockDiagByFamily = 20
	// inodeOffset is where idiag_inode is in the reply.
	inodeOffset = syscall.SizeofNlMsghdr + 68
)

// peerInode returns the inode of the socket at the other end of an IPv4 connection on
// loopback. /proc/net/tcp has it too, but to read that walks every socket of the machine.
func peerInode(conn net.Conn) (uint32, error) {
	peer, own := conn.RemoteAddr().(*net.TCPAddr), conn.LocalAddr().(*net.TCPAddr)
	request := diagRequest{Family: syscall.AF_INET, Protocol: syscall.IPPROTO_TCP, States: ^uint32(0), Cookie: ^uint64(0)}
	request.NlMsghdr = syscall.NlMsghdr{Len: uint32(binary.Size(request)), Type: sockDiagByFamily, Flags: syscall.NLM_F_REQUEST}
	binary.BigEndian.PutUint16(request.SourcePort[:], uint16(peer.Port))
	binary.BigEndian.PutUint16(request.DestinationPort[:], uint16(own.Port))
	copy(request.Source[:], peer.IP.To4())
	copy(request.Destination[:], own.IP.To4())

	fd, err := syscall.Socket(syscall.AF_NETLINK, syscall.SOCK_DGRAM|syscall.SOCK_CLOEXEC, syscall.NETLINK_INET_DIAG)
	if err != nil {
		return 0, err
	}
	kernel := os.NewFile(uintptr(fd), "sock_diag")
	defer kernel.Close()
	if err := binary.Write(kernel, binary.NativeEndian, request); err != nil {
		return 0, err
	}
	reply := make([]byte, 1024)
	if _, err := kernel.Read(reply); err != nil {
		return 0, err
	}
	if binary.NativeEndian.Uint16(reply[4:]) != sockDiagByFamily {
		return 0, errors.New("the kernel knows of no such socket")
	}
	return binary.NativeEndian.Uint32(reply[inodeOffset:]), nil
}

func hasSocket(pid int, inode uint32) bool {
	dir, socket := fmt.Sprintf("/proc/%d/fd/", pid), fmt.Sprintf("socket:[%d]", inode)
	files, _ := os.ReadDir(dir) // a process that has ended has none
	return slices.ContainsFunc(files, func(f os.DirEntry) bool {
		target, _ := os.Readlink(dir + f.Name())
		return target == socket
	})
}
