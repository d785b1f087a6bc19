package ondemand

import (
	"math/rand/v2"
	"time"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/envoy/render"
	"github.com/shingle-proxy/shingle/ondemand/delta"
)

// silenceLimit is how long an Envoy may be silent and still be taken to be on its stream.
// Both ends ping, and Envoy does not give up on a silent connection any sooner.
const silenceLimit = render.PingInterval + time.Second

// Attendance is told of the Envoys that come and go. An Envoy without a stream goes on serving
// what it holds, so a wait has to know whether one that has gone has also stopped. The methods
// must not block.
type Attendance interface {
	// Arrived is called once a stream's Envoy has an instance.
	Arrived(*shinglev1.Envoy)
	// Departed is called when an Envoy says goodbye on its lifeline.
	Departed(*shinglev1.Envoy)
}

// newInstance returns a number that fits the mark of a version.
func newInstance() int64 { return 1 + rand.Int64N(1<<60) }

func (c *conn) describe() *shinglev1.Envoy {
	envoy := &shinglev1.Envoy{
		Id: c.id, Version: c.version, TlsExpireTime: c.tlsEnd, HostnameCount: c.names.Load(), SpentBytes: c.spent.Load(), BudgetBytes: c.budget,
	}
	if instance := c.instance.Load(); instance != 0 {
		envoy.Instance = delta.InstanceID(instance)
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
