package ondemand

import (
	"context"
	"io"
	"net"
	"sync/atomic"
	"time"

	"golang.org/x/net/http2"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/peer"
)

// frameHeaderLen is the size of an HTTP/2 frame's header: three bytes of length, then the type.
const frameHeaderLen = 9

// A wire is a client's HTTP/2 connection. gRPC shows a handler no pings, and the same error
// for a stream that was reset as for a connection that was lost. So a wire looks at the headers
// of the frames as they are read.
type wire struct {
	net.Conn
	reset atomic.Bool               // the client has reset its latest stream
	heard atomic.Pointer[time.Time] // when anything was last read
	// retired has the connection end at the client's next reset or new stream. One address may
	// stand for many servers, as a Kubernetes Service does, and only a new connection can lead
	// to another. To end it any sooner could lose the reason that the client is being sent.
	retired atomic.Bool

	// These belong to the reader.
	skip   int    // how many bytes come before the next header
	header []byte // the part of it that has been read
}

func (w *wire) Read(p []byte) (int, error) {
	n, err := w.Conn.Read(p)
	if n > 0 {
		w.heard.Store(new(time.Now()))
		if w.scan(p[:n]) && w.retired.Load() {
			return 0, io.EOF
		}
	}
	return n, err
}

// scan notes the resets in data, and reports whether a stream ends or begins there.
func (w *wire) scan(data []byte) (boundary bool) {
	for len(data) > 0 {
		skipped := min(w.skip, len(data))
		w.skip, data = w.skip-skipped, data[skipped:]
		taken := min(frameHeaderLen-len(w.header), len(data))
		w.header, data = append(w.header, data[:taken]...), data[taken:]
		if len(w.header) < frameHeaderLen {
			break
		}
		switch http2.FrameType(w.header[3]) {
		case http2.FrameHeaders:
			w.reset.Store(false)
			boundary = true
		case http2.FrameRSTStream:
			w.reset.Store(true)
			boundary = true
		case http2.FrameGoAway:
			boundary = true
		}
		w.skip, w.header = int(w.header[0])<<16|int(w.header[1])<<8|int(w.header[2]), w.header[:0]
	}
	return boundary
}

// silence returns how long it is since the client sent anything.
func (w *wire) silence() time.Duration {
	if heard := w.heard.Load(); heard != nil {
		return time.Since(*heard)
	}
	return 0
}

// A wireAddr carries a wire to the handlers of its streams, as the address of their peer.
type wireAddr struct {
	net.Addr
	wire *wire
}

func (w *wire) RemoteAddr() net.Addr { return wireAddr{w.Conn.RemoteAddr(), w} }

// wireOf returns the wire of a stream. One that did not come by way of [Server.Serve] gets
// a wire on which nothing happens.
func wireOf(ctx context.Context) *wire {
	if p, ok := peer.FromContext(ctx); ok {
		if addr, ok := p.Addr.(wireAddr); ok {
			return addr.wire
		}
	}
	return new(wire)
}

// wireCredentials make a wire of each connection, inside any TLS.
type wireCredentials struct {
	credentials.TransportCredentials
}

func (c wireCredentials) ServerHandshake(raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	conn, info, err := c.TransportCredentials.ServerHandshake(raw)
	if err != nil {
		return nil, nil, err
	}
	return &wire{Conn: conn, skip: len(http2.ClientPreface)}, info, nil
}
