package shard

import (
	"context"
	"sync"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/link"
	"github.com/shingle-proxy/shingle/internal/telemetry"
	"github.com/shingle-proxy/shingle/internal/util/recent"
)

// reads has notes of a link's latest subscriptions, for the router to claim for its traces.
// With no tracer it keeps none. It is safe for concurrent use.
type reads struct {
	tracer trace.Tracer

	mu    sync.Mutex
	notes recent.Map[model.Key, *telemetry.Lookup]
}

func newReads(tracer trace.Tracer) *reads {
	return &reads{tracer: tracer, notes: recent.Map[model.Key, *telemetry.Lookup]{Limit: telemetry.KeptLookups}}
}

func (r *reads) asked(key model.Key) {
	if r.tracer != nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.notes.Put(key, &telemetry.Lookup{Asked: time.Now()})
	}
}

func (r *reads) answered(answer model.Answer, known bool) {
	if r.tracer != nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.notes.Get(answer.Key).Answer(known, answer.Record != nil)
	}
}

// claim makes a span of a note, if that is still kept.
func (r *reads) claim(ctx context.Context, t *link.Trace) {
	key, _ := model.ParseKey(t.GetKey())
	r.mu.Lock()
	defer r.mu.Unlock()
	if note := r.notes.Get(key); note != nil {
		_, span := telemetry.Join(ctx, r.tracer, t.GetTraceparent(), "read",
			trace.WithTimestamp(note.Asked), trace.WithAttributes(telemetry.Record.String(t.GetKey())))
		note.End(span)
	}
}
