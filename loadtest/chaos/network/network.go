// Package network puts TCP proxies on loopback between the processes of a deployment, so
// that the connections from any one part to any other can be cut or slowed. It needs Linux,
// and no privileges.
package network

import (
	"context"
	"maps"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"
)

// A Route is the connections that one part opens to another. Those that the other opens
// are a route of their own.
type Route struct{ From, To string }

// A Condition is what is wrong with a route. In the zero Condition nothing is.
type Condition struct {
	// Reset closes every connection, as a firewall that rejects packets does.
	Reset bool
	// With DropSent nothing arrives from the part that dialled, not even a new connection or
	// the end of one. DropReplies is the same for the other direction. What was held back
	// arrives once the route is mended, as TCP would send it again.
	DropSent, DropReplies bool
	// Delay is added in each direction.
	Delay time.Duration
}

// Cut reports whether the route is of no use.
func (c Condition) Cut() bool { return c.Reset || c.DropSent || c.DropReplies }

func (c Condition) String() string {
	switch {
	case c.Reset:
		return "reset"
	case c.DropSent && c.DropReplies:
		return "drop all of"
	case c.DropSent:
		return "drop what is sent on"
	case c.DropReplies:
		return "drop the replies on"
	}
	return "add " + c.Delay.String() + " to"
}

type impairment struct {
	routes []Route
	Condition
}

// A Network is the proxies of one deployment. It is safe for concurrent use.
type Network struct {
	ctx     context.Context // ends with Close
	close   context.CancelFunc
	running sync.WaitGroup

	mu          sync.Mutex
	pids        map[string]int // by part
	impairments map[*impairment]struct{}
	changed     chan struct{} // closed and replaced when the impairments change
}

// New returns a network with no proxies. The caller closes it.
func New() *Network {
	n := &Network{pids: make(map[string]int), impairments: make(map[*impairment]struct{}), changed: make(chan struct{})}
	n.ctx, n.close = context.WithCancel(context.Background())
	return n
}

// Close ends every proxy and connection.
func (n *Network) Close() {
	n.close()
	n.running.Wait()
}

// Join says which process a part now is. Proxies hang up on a process that has not joined.
func (n *Network) Join(part string, pid int) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.pids[part] = pid
}

// Expose starts a proxy to an address of a part, and returns what others are to dial.
func (n *Network) Expose(part string, target netip.AddrPort) (netip.AddrPort, error) {
	listener, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return netip.AddrPort{}, err
	}
	context.AfterFunc(n.ctx, func() { listener.Close() })
	n.running.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			n.running.Go(func() { n.serve(client, part, target) })
		}
	})
	return netip.ParseAddrPort(listener.Addr().String())
}

// Impair puts routes in a condition, on top of any that they are in, until mend is called.
func (n *Network) Impair(c Condition, routes ...Route) (mend func()) {
	i := &impairment{routes, c}
	n.change(func() { n.impairments[i] = struct{}{} })
	return func() { n.change(func() { delete(n.impairments, i) }) }
}

func (n *Network) change(apply func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	apply()
	close(n.changed)
	n.changed = make(chan struct{})
}

// await returns a route's condition as soon as that satisfies want, or false once ctx has ended.
func (n *Network) await(ctx context.Context, route Route, want func(Condition) bool) (Condition, bool) {
	for ctx.Err() == nil {
		c, changed := n.condition(route)
		if want(c) {
			return c, true
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
	return Condition{}, false
}

func (n *Network) condition(route Route) (c Condition, changed <-chan struct{}) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for i := range n.impairments {
		if slices.Contains(i.routes, route) {
			c = Condition{c.Reset || i.Reset, c.DropSent || i.DropSent, c.DropReplies || i.DropReplies, max(c.Delay, i.Delay)}
		}
	}
	return c, n.changed
}

// caller returns the part that opened a connection, or "". All parts dial a shard at the
// one address that it advertises, and from loopback, so only the kernel can tell them apart.
func (n *Network) caller(conn net.Conn) string {
	inode, err := peerInode(conn)
	if err != nil {
		return "" // the caller has hung up
	}
	n.mu.Lock()
	pids := maps.Clone(n.pids)
	n.mu.Unlock()
	for part, pid := range pids {
		if hasSocket(pid, inode) {
			return part
		}
	}
	return ""
}
