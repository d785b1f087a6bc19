package network

import (
	"bytes"
	"context"
	"net"
	"net/netip"
	"time"

	"github.com/shingle-proxy/shingle/internal/util/wake"
)

const (
	chunkSize = 16 << 10
	// window is how many chunks may be on their way in one direction.
	window = 256
)

// A chunk is what one read returned. With no data it is the end of the connection.
type chunk struct {
	data []byte
	read time.Time
}

func passesSent(c Condition) bool    { return !c.DropSent && !c.Reset }
func passesReplies(c Condition) bool { return !c.DropReplies && !c.Reset }

// serve joins a client to a part's address, until either hangs up or the route is reset.
func (n *Network) serve(client net.Conn, part string, target netip.AddrPort) {
	defer client.Close()
	route := Route{n.caller(client), part}
	if route.From == "" {
		return
	}
	ctx, hangUp := context.WithCancel(n.ctx)
	defer hangUp()
	n.running.Go(func() {
		defer hangUp()
		n.await(ctx, route, func(c Condition) bool { return c.Reset })
	})
	if _, ok := n.await(ctx, route, passesSent); !ok {
		return
	}
	server, err := new(net.Dialer).DialContext(ctx, "tcp", target.String())
	if err != nil {
		n.await(ctx, route, passesReplies) // a refusal is a reply too
		return
	}
	defer server.Close()
	n.running.Go(func() {
		defer hangUp()
		n.deliver(ctx, server, n.read(ctx, client), route, passesSent)
	})
	n.running.Go(func() {
		defer hangUp()
		n.deliver(ctx, client, n.read(ctx, server), route, passesReplies)
	})
	<-ctx.Done()
}

// read reads ahead of the delivery, so that a delay does not also limit the bandwidth.
func (n *Network) read(ctx context.Context, src net.Conn) <-chan chunk {
	chunks := make(chan chunk, window)
	n.running.Go(func() {
		buffer := make([]byte, chunkSize)
		for size := 1; size > 0; {
			size, _ = src.Read(buffer) // TCP gives either data or an error
			select {
			case chunks <- chunk{bytes.Clone(buffer[:size]), time.Now()}:
			case <-ctx.Done():
				return
			}
		}
	})
	return chunks
}

// deliver writes each chunk when the route lets it pass, and returns when the end has passed.
func (n *Network) deliver(ctx context.Context, dst net.Conn, chunks <-chan chunk, route Route, passes func(Condition) bool) {
	for {
		select {
		case next := <-chunks:
			c, ok := n.await(ctx, route, passes)
			if !ok || !wake.Sleep(ctx, time.Until(next.read.Add(c.Delay))) || len(next.data) == 0 {
				return
			}
			_, _ = dst.Write(next.data) // if dst has hung up, that news travels in the other direction
		case <-ctx.Done():
			return
		}
	}
}
