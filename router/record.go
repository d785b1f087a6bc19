package router

import (
	"hash/maphash"
	"math/rand/v2"
	"strings"
	"sync"

	"google.golang.org/protobuf/proto"

	"github.com/shingle-proxy/shingle/internal/envoy/render"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/site/secrets"
)

// A record is one subscription. It lasts while it feeds any host, and is kept just
// the same when its answer is that there is no such record.
type record struct {
	key model.Key
	stamp
	known bool
	// outdated says that some host has seen a later answer, and waits for another.
	outdated bool
	// awaited says that some host cannot use its answer.
	awaited bool
	feeds   feeds
	blamed  *culprit // see [record.culprit]

	domain  *domain // if it is one, and present
	*detail         // if it is of any other kind
}

// A stamp tells one answer for a record from another.
type stamp struct {
	position model.Position
	digest   uint64 // of its content, under a seed that only this process has
}

// detail is the content of a record that is no domain, and what is made from that for all the
// hosts that it feeds.
type detail struct {
	content model.Record
	secrets secrets.Values      // of a site or of rules
	label   *render.Label       // of a tenant
	rules   *rules              // of rules
	outline outline             // of a site
	tables  map[*table]struct{} // of a site
	// reshaped says that the site has had another outline, so that its names may be changing too.
	reshaped bool
}

// A lazy is rendered by the first stream that needs it, outside the router's lock,
// from inputs that do not change. A new one is made when they would. It gives nil if
// rendering panics.
type lazy[T any] struct {
	get func() *T
}

func newLazy[T any](r *Router, c *culprit, render func() *T) *lazy[T] {
	return &lazy[T]{get: sync.OnceValue(func() *T {
		defer r.contain(c)
		return render()
	})}
}

// subscribe returns the record for key, noting that it feeds h.
func (r *Router) subscribe(key model.Key, h *host) *record {
	for _, input := range h.inputs {
		if input.key == key {
			return input
		}
	}
	rec := r.records[key]
	if rec == nil {
		rec = &record{key: key}
		if key.Kind != model.KindDomain {
			rec.detail = new(detail)
		}
		if key.Kind == model.KindSite {
			rec.tables = make(map[*table]struct{})
		}
		r.records[key] = rec
		r.link.Subscribe(key)
		r.subscribes++
	}
	rec.feeds.add(h)
	return rec
}

func (r *Router) unsubscribe(rec *record, h *host) {
	rec.feeds.remove(h)
	if rec.feeds.empty() {
		delete(r.records, rec.key)
		r.link.Unsubscribe(rec.key)
	}
}

// learn takes in an answer, and reports whether it is news to the hosts that it feeds. The highest
// position wins, so a shard that lags undoes nothing.
func (r *Router) learn(rec *record, answer model.Answer) bool {
	if rec.known && !rec.position.Before(answer.Position) {
		return false
	}
	was := rec.digest
	rec.stamp = stamp{answer.Position, r.digest(answer)}
	if rec.known && rec.digest == was {
		return rec.outdated // another replica has taken over, and repeats what the last one said
	}
	rec.known, rec.outdated, rec.blamed, rec.domain = true, false, nil, nil
	if rec.detail != nil {
		*rec.detail = detail{content: answer.Record, secrets: answer.Secrets.GetValues(), outline: rec.outline, reshaped: rec.reshaped, tables: rec.tables}
	} else if d, ok := answer.Record.(*model.Domain); ok {
		rec.domain = newDomain(rec, d, answer.PrivateKey)
	}
	awaited := rec.awaited
	rec.awaited = false
	learned := r.kinds[rec.key.Kind].learned
	return learned == nil || learned(rec) || awaited
}

func (r *Router) digest(answer model.Answer) uint64 {
	if answer.Record == nil {
		return 0
	}
	encoded, err := proto.MarshalOptions{Deterministic: true}.Marshal(answer.Record)
	if err != nil {
		return rand.Uint64() // it is the same as no other
	}
	var h maphash.Hash
	h.SetSeed(r.seed)
	_, _ = h.Write(encoded) // which cannot fail
	_, _ = h.Write(answer.PrivateKey)
	return h.Sum64()
}

// as returns the content of a record that is no domain, or nil if it is absent or not known yet.
func as[T model.Record](rec *record) T {
	content, _ := rec.content.(T)
	return content
}

// universal reports whether rec is the deployment's, which every host needs. The router never lets go of
// it while it has any, so the loss of its partition need not hold up a name.
func (rec *record) universal() bool { return strings.HasPrefix(rec.key.ID, model.DeploymentKey.ID) }
