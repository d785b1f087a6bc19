package issuing

import (
	"context"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/acme/schedule"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/telemetry"
)

type metrics struct {
	attempts  metric.Int64Counter
	domains   metric.Int64Gauge
	stopped   metric.Int64Gauge
	caStopped metric.Int64Gauge
	backlog   metric.Int64Gauge
}

func newMetrics(m metric.Meter) *metrics {
	return &metrics{
		attempts: telemetry.Must(m.Int64Counter("shingle.issuing.attempts",
			metric.WithDescription("Attempts to get a certificate by ACME, by `ca`, which is its directory, and `outcome`: issued, or a problem's code in lower case, such as validation_failed, ca_refused or ca_unreachable."))),
		domains: telemetry.Must(m.Int64Gauge("shingle.issuing.domains",
			metric.WithDescription("Domains that wait for a certificate by ACME or have trouble with one, in the partitions that this shard works on, by `state`: "+
				"waiting, renewing, reissuing, awaiting_dns, failing, renewal_failing, expiring, expired, upload_expiring, limited or revoked."))),
		stopped: telemetry.Must(m.Int64Gauge("shingle.issuing.stopped",
			metric.WithDescription("1 while no order can be placed, by `reason`: paused (by the operator) or ca (every CA is held up)."))),
		caStopped: telemetry.Must(m.Int64Gauge("shingle.issuing.ca_stopped",
			metric.WithDescription("1 while a `ca` takes no orders, as it is down, has asked for a wait, or refuses the account."))),
		backlog: telemetry.Must(m.Int64Gauge("shingle.issuing.backlog", metric.WithUnit("s"),
			metric.WithDescription("How long it is likely to take until all that waits at this shard has been ordered. 0 if nothing waits, or that cannot be told."))),
	}
}

// count notes an attempt that met a problem, or none.
func (m *metrics) count(ctx context.Context, ca *authority, code shinglev1.Problem_Code) {
	outcome := "issued"
	if code != shinglev1.Problem_CODE_UNSPECIFIED {
		outcome = strings.ToLower(code.String())
	}
	m.attempts.Add(ctx, 1, metric.WithAttributes(attribute.String("ca", ca.Directory), attribute.String("outcome", outcome)))
}

func (m *metrics) observe(ctx context.Context, rules *schedule.Rules, queueSummary *model.QueueSummary) {
	counts := queueSummary.GetCounts().ProtoReflect()
	for i, fields := 0, counts.Descriptor().Fields(); i < fields.Len(); i++ {
		m.domains.Record(ctx, counts.Get(fields.Get(i)).Int(), metric.WithAttributes(attribute.String("state", fields.Get(i).TextName())))
	}
	for reason, stopped := range map[string]bool{"paused": rules.Control.GetPaused(), "ca": queueSummary.GetProblem() != nil} {
		m.stopped.Record(ctx, oneIf(stopped), metric.WithAttributes(attribute.String("reason", reason)))
	}
	for _, ca := range rules.CAs {
		m.caStopped.Record(ctx, oneIf(queueSummary.GetCaProblems()[ca.Directory] != nil), metric.WithAttributes(attribute.String("ca", ca.Directory)))
	}
	m.backlog.Record(ctx, max(queueSummary.GetBacklogUnix()-time.Now().Unix(), 0))
}

func oneIf(holds bool) int64 {
	if holds {
		return 1
	}
	return 0
}
