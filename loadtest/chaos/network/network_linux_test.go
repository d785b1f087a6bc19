package network

import (
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"testing"
	"time"
)

var there = Route{"client", "server"}

// A pair is a proxy, with this process as the client.
type pair struct {
	*Network
	t        *testing.T
	listener net.Listener
	addr     netip.AddrPort
}

func newPair(t *testing.T) *pair {
	t.Helper()
	p := &pair{Network: New(), t: t}
	t.Cleanup(p.Close)
	var err error
	p.listener, err = net.Listen("tcp", "127.0.0.1:0")
	p.must(err)
	t.Cleanup(func() { p.listener.Close() })
	p.addr, err = p.Expose(there.To, netip.MustParseAddrPort(p.listener.Addr().String()))
	p.must(err)
	p.Join("bystander", os.Getppid())
	p.Join(there.From, os.Getpid())
	return p
}

func (p *pair) must(err error) {
	p.t.Helper()
	if err != nil {
		p.t.Fatal(err)
	}
}

func (p *pair) dial() net.Conn {
	p.t.Helper()
	client, err := net.Dial("tcp", p.addr.String())
	p.must(err)
	p.t.Cleanup(func() { client.Close() })
	return client
}

func (p *pair) connect() (client, server net.Conn) {
	p.t.Helper()
	client = p.dial()
	server, err := p.listener.Accept()
	p.must(err)
	p.t.Cleanup(func() { server.Close() })
	return client, server
}

func (p *pair) send(conn net.Conn) {
	p.t.Helper()
	_, err := conn.Write([]byte{1})
	p.must(err)
}

// expect reads a byte. Silence is os.ErrDeadlineExceeded.
func (p *pair) expect(conn net.Conn, want error) {
	p.t.Helper()
	patience := time.Minute
	if errors.Is(want, os.ErrDeadlineExceeded) {
		patience = 50 * time.Millisecond
	}
	p.must(conn.SetReadDeadline(time.Now().Add(patience)))
	if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, want) {
		p.t.Fatalf("got %v, want %v", err, want)
	}
}

func TestAResetEndsOnlyTheConnectionsOfItsRoute(t *testing.T) {
	p := newPair(t)
	client, server := p.connect()
	p.Impair(Condition{Reset: true}, Route{"bystander", there.To}, Route{there.To, there.From})
	p.send(client)
	p.expect(server, nil)

	mend := p.Impair(Condition{Reset: true}, there)
	p.expect(client, io.EOF)
	p.expect(server, io.EOF)
	p.expect(p.dial(), io.EOF)

	mend()
	client, server = p.connect()
	p.send(server)
	p.expect(client, nil)
}

func TestADropHoldsBackOneDirectionAndItsEndUntilItIsMended(t *testing.T) {
	for _, c := range []Condition{{DropSent: true}, {DropReplies: true}} {
		p := newPair(t)
		unheard, heard := p.connect()
		if c.DropReplies {
			unheard, heard = heard, unheard
		}
		mend := p.Impair(c, there)
		p.send(unheard)
		p.send(heard)
		p.expect(unheard, nil)
		unheard.Close()
		p.expect(heard, os.ErrDeadlineExceeded)
		mend()
		p.expect(heard, nil)
		p.expect(heard, io.EOF)
	}
}

func TestARouteStaysCutUntilEachOfItsImpairmentsIsMended(t *testing.T) {
	p := newPair(t)
	client, server := p.connect()
	first, second := p.Impair(Condition{DropSent: true}, there), p.Impair(Condition{DropSent: true}, there)
	first()
	p.send(client)
	p.expect(server, os.ErrDeadlineExceeded)
	second()
	p.expect(server, nil)
}

func TestADelayIsAddedInEachDirection(t *testing.T) {
	const delay = 30 * time.Millisecond
	p := newPair(t)
	client, server := p.connect()
	p.Impair(Condition{Delay: delay}, there)
	start := time.Now()
	p.send(client)
	p.expect(server, nil)
	p.send(server)
	p.expect(client, nil)
	if took := time.Since(start); took < 2*delay {
		t.Errorf("a round trip took %v", took)
	}
}
