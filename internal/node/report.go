package node

import (
	"sync"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/link"
	"github.com/shingle-proxy/shingle/internal/telemetry/buildinfo"
)

// reporter completes the reports that a router makes to every shard. It is safe for concurrent use.
type reporter struct {
	front *front

	mu      sync.Mutex
	version string
	tlsEnd  *timestamppb.Timestamp
	looked  time.Time // at the TLS files
}

func (v *reporter) complete(report *shinglev1.Router) *model.Health {
	v.mu.Lock()
	defer v.mu.Unlock()
	if time.Since(v.looked) >= link.ReportInterval {
		v.looked, v.version = time.Now(), buildinfo.Version()
		if id := v.front.Security.Identity; id != nil {
			v.tlsEnd = timestamppb.New(id.Expiry())
		}
	}
	report.Version, report.TlsExpireTime = v.version, v.tlsEnd
	health := &model.Health{Refusal: v.front.xds.Refusal(), Inventory: v.front.inventory.Total()}
	if v.front.shard != nil {
		health.Copy = v.front.shard.Health()
	}
	if err := v.front.resolver.Failure(); err != nil {
		health.ResolverFailure = &model.ResolverFailure{Process: v.front.ID, Cause: err.Error()}
	}
	return health
}
