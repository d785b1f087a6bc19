package ondemand

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"strconv"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/envoy/render"
)

// An Envoy without a stream goes on serving what it holds, so a wait has to know whether one
// that has gone has also stopped. Envoy resets its stream as it shuts down, and that is its
// goodbye. When it gives up on a server, is killed or is cut off, the connection only ends.

const (
	// silenceLimit is how long an Envoy may be silent and still be taken to be on its stream.
	// Both ends ping, and Envoy does not give up on a silent connection any sooner.
	silenceLimit = render.PingInterval + time.Second
	// resetPatience is how long a reset may follow the failure of a write to its connection.
	resetPatience = time.Second
)

// Attendance is told of the Envoys that come and go. Its methods must not block.
type Attendance interface {
	// Arrived is called once a stream's Envoy has an instance.
	Arrived(*shinglev1.Envoy)
	// Departed is called when an Envoy that has an instance says goodbye.
	Departed(*shinglev1.Envoy)
}

// newInstance returns a number that fits the mark of a version.
func newInstance() int64 { return 1 + rand.Int64N(1<<60) }

func (c *conn) describe() *shinglev1.Envoy {
	envoy := &shinglev1.Envoy{
		Id: c.id, Version: c.version, TlsExpireTime: c.tlsEnd, HostnameCount: c.names.Load(), SpentBytes: c.spent.Load(), BudgetBytes: c.budget,
	}
	if instance := c.instance.Load(); instance != 0 {
		envoy.Instance = strconv.FormatInt(instance, 36)
	}
	return envoy
}

// presentInstance returns the Envoy's instance, unless it has none or has gone silent. A
// silent one may have moved to another server, and hold names that this stream does not know.
func (c *conn) presentInstance() string {
	if c.wire.silence() > silenceLimit {
		return ""
	}
	return c.describe().GetInstance()
}

// saidGoodbye reports whether Envoy ended the stream on purpose. resets is the count of the
// wire when the stream began.
func (c *conn) saidGoodbye(resets int64) bool {
	switch cause := context.Cause(c.ctx); {
	case errors.Is(cause, io.EOF):
		return true
	case errors.Is(cause, errStopping), errors.Is(cause, errCrowded), errors.Is(cause, errIsolated), status.Code(cause) == codes.ResourceExhausted:
		return false // the server has ended it
	}
	select {
	case <-c.rpc.Context().Done():
	case <-time.After(resetPatience):
	}
	return c.wire.resets.Load() > resets
}
