package respond

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/miekg/dns"
	"golang.org/x/net/ipv4"
	"golang.org/x/net/ipv6"
	"golang.org/x/net/netutil"
)

const (
	maxConnections = 256
	connectionLife = 5 * time.Second
	// errorPause keeps a socket that is failing, as when files run out, from spinning.
	errorPause = 50 * time.Millisecond
)

// A DNS server is authoritative for a [Zone], and knows no other. Unlike [dns.Server] it
// takes datagrams one at a time, so a flood costs one core at most, and no memory.
type DNS struct {
	zone Zone
	udp  *net.UDPConn
	tcp  net.Listener
}

// ListenDNS opens addr for UDP and TCP. The caller closes the server.
func ListenDNS(zone Zone, addr netip.AddrPort) (*DNS, error) {
	tcp, err := net.Listen("tcp", addr.String())
	if err != nil {
		return nil, fmt.Errorf("the challenge zone: %w", err)
	}
	udp, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(addr))
	if err != nil {
		tcp.Close()
		return nil, fmt.Errorf("the challenge zone: %w", err)
	}
	// These let a reply come from the address that was asked. One may not suit the socket.
	_ = ipv4.NewPacketConn(udp).SetControlMessage(ipv4.FlagDst, true)
	_ = ipv6.NewPacketConn(udp).SetControlMessage(ipv6.FlagDst, true)
	return &DNS{zone, udp, netutil.LimitListener(tcp, maxConnections)}, nil
}

// Close closes the sockets, unless d is nil.
func (d *DNS) Close() {
	if d != nil {
		d.udp.Close()
		d.tcp.Close()
	}
}

// Serve answers from board until ctx ends.
func (d *DNS) Serve(ctx context.Context, board *Board) {
	defer context.AfterFunc(ctx, d.Close)()
	var tasks sync.WaitGroup
	defer tasks.Wait()
	tasks.Go(func() {
		untilClosed(func() error {
			conn, err := d.tcp.Accept()
			if err == nil {
				tasks.Go(func() { d.converse(ctx, board, conn) })
			}
			return err
		})
	})
	packet := make([]byte, maxUDP)
	untilClosed(func() error {
		n, asker, err := dns.ReadFromSessionUDP(d.udp, packet)
		if err != nil {
			return err
		}
		if reply := d.zone.respond(board, packet[:n], true); reply != nil {
			_, _ = dns.WriteToSessionUDP(d.udp, reply, asker) // an asker that is real asks again
		}
		return nil
	})
}

func untilClosed(step func() error) {
	for {
		if err := step(); errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			time.Sleep(errorPause)
		}
	}
}

func (d *DNS) converse(ctx context.Context, board *Board, conn net.Conn) {
	ctx, cancel := context.WithTimeout(ctx, connectionLife)
	defer cancel()
	context.AfterFunc(ctx, func() { conn.Close() })
	framed, packet := &dns.Conn{Conn: conn}, make([]byte, maxUDP)
	for {
		n, err := framed.Read(packet)
		if err != nil {
			return
		}
		reply := d.zone.respond(board, packet[:n], false)
		if reply == nil {
			return
		}
		if _, err := framed.Write(reply); err != nil {
			return
		}
	}
}
