package replicas

import (
	"context"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/internal/model/link"
	"github.com/shingle-proxy/shingle/internal/telemetry"
	"github.com/shingle-proxy/shingle/internal/util/wake"
)

// A lookup is the note of a recent subscription. Only a router that traces keeps them.
type lookup struct {
	telemetry.Lookup
	shard   string      // the id of the one that answered, or until then, that was asked
	leadsTo []model.Key // the records that its answer names
}

// noteSubscribe and noteAnswer need h.mu.
func (h *Client) noteSubscribe(key model.Key, asked *peer) {
	if h.Tracer == nil {
		return
	}
	l := &lookup{Lookup: telemetry.Lookup{Asked: time.Now()}}
	if asked != nil {
		l.shard = asked.status.GetId()
	}
	h.lookups.Put(key, l)
}

func (h *Client) noteAnswer(from *peer, answer model.Answer, known bool) {
	l := h.lookups.Get(answer.Key)
	if l == nil || !l.Answer(known, answer.Record != nil) {
		return
	}
	l.shard = from.status.GetId()
	if d, ok := answer.Record.(*model.Domain); ok {
		l.leadsTo = []model.Key{model.TenantKey(d.GetTenant()), d.GetSite().Key(), model.ChainKey(d.GetCertificate().GetChainId())}
	}
}

// TraceLookups adds to the trace in ctx the lookups that a name has waited for since a time,
// and has the shards that answered add their side.
func (h *Client) TraceLookups(ctx context.Context, name hostname.Name, since time.Time) {
	keys := []model.Key{model.DomainKey(name)}
	if wildcard, ok := name.Wildcard(); ok {
		keys = append(keys, model.DomainKey(wildcard))
	}
	seen := make(map[model.Key]bool)
	h.mu.Lock()
	defer h.mu.Unlock()
	for ; len(keys) > 0; keys = keys[1:] {
		key, l := keys[0], h.lookups.Get(keys[0])
		if l == nil || seen[key] {
			continue
		}
		seen[key], keys = true, append(keys, l.leadsTo...)
		if _, subscribed := h.keys[key.Partition()][key]; l.Answered.After(since) || l.Outcome == "" && (subscribed || l.Asked.After(since)) {
			h.traceLookup(ctx, key, l)
		}
	}
}

func (h *Client) traceLookup(ctx context.Context, key model.Key, l *lookup) {
	ctx, span := telemetry.Child(ctx, "lookup", trace.WithSpanKind(trace.SpanKindClient), trace.WithTimestamp(l.Asked),
		trace.WithAttributes(telemetry.Record.String(key.String()), telemetry.Shard.String(l.shard)))
	l.End(span)
	for p := range h.peers {
		if p.status.GetId() == l.shard && len(p.pending.GetTraces()) < telemetry.KeptLookups {
			p.pending.Traces = append(p.pending.Traces, &link.Trace{Key: key.String(), Traceparent: telemetry.Traceparent(ctx)})
			wake.Signal(p.wake)
		}
	}
}
