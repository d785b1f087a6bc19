package ondemand

import (
	"context"
	"time"

	"github.com/shingle-proxy/shingle/internal/envoy/render"
	"github.com/shingle-proxy/shingle/ondemand/delta"
)

const (
	// maxColds bounds the cold requests of one Envoy that are timed at once. It is about as
	// many as a stream lets wait.
	maxColds = 25_000
	// maxTraceable is how many of one flush's may be traced, as each is a search of the flush.
	maxTraceable = 64
	// smallMap is the size up to which a map that has emptied is kept. It never shrinks.
	smallMap = 64
)

// An outcome is how a cold request ended.
type outcome int

const (
	served   outcome = iota
	refused          // the name is unknown, or was shed
	rejected         // by Envoy
	outcomes
)

func (o outcome) String() string { return [...]string{"served", "refused", "rejected"}[o] }

// A want is a secret or a stub that Envoy has asked for.
type want struct {
	name   string
	isHost bool
}

func (w want) resource() string {
	if w.isHost {
		return "host"
	}
	return "secret"
}

// A cold is a request that has been answered, though Envoy has yet to acknowledge that.
type cold struct {
	want
	asked     time.Time
	outcome   outcome
	responses []*transit // if it may be traced: those that it needed, ending with its answer
}

// colds times one Envoy's cold requests, from its subscribe until it acknowledges the answer.
// It goes by the messages alone, so the stream knows nothing of it, and it keeps nothing for
// a name once that has loaded.
type colds struct {
	envoy   string
	metrics *metrics
	tracer  *coldTracer // may be nil

	waiting   map[want]time.Time
	answered  map[string][]cold   // by nonce
	transits  map[string]*transit // by nonce: those of the answered
	open      int                 // how many are waiting or answered
	peak      int                 // the most that have been since the maps were made
	traceable int                 // in this flush
}

// received notes a request from Envoy.
func (c *colds) received(ctx context.Context, req *delta.Request, now time.Time) {
	if req.GetResponseNonce() != "" && c.peak > 0 {
		c.settle(ctx, req, now)
	}
	isHost := req.GetTypeUrl() == render.HostType
	if !isHost && req.GetTypeUrl() != render.SecretType {
		return
	}
	for _, name := range req.GetResourceNamesUnsubscribe() {
		c.take(want{name, isHost})
	}
	for _, name := range req.GetResourceNamesSubscribe() {
		w := want{name, isHost}
		_, held := req.GetInitialResourceVersions()[name]
		if _, waits := c.waiting[w]; held || waits || name == "*" || !isHost && render.IsChainSecret(name) || c.open >= maxColds {
			continue
		}
		if c.waiting == nil {
			c.waiting, c.answered, c.transits = make(map[want]time.Time), make(map[string][]cold), make(map[string]*transit)
		}
		c.waiting[w] = now
		c.open++
		c.peak = max(c.peak, c.open)
	}
}

// take stops waiting for w, and returns when it was asked for, if it was.
func (c *colds) take(w want) (time.Time, bool) {
	asked, ok := c.waiting[w]
	if ok {
		delete(c.waiting, w)
		c.open--
	}
	return asked, ok
}

// sending notes the responses of a flush.
func (c *colds) sending(responses []*delta.Response, now time.Time) {
	c.traceable = 0
	for i, r := range responses {
		isHost := r.GetTypeUrl() == render.HostType
		if len(c.waiting) == 0 || !isHost && r.GetTypeUrl() != render.SecretType {
			continue
		}
		for _, resource := range r.GetResources() {
			o := served
			if isHost && !delta.Found(resource) {
				o = refused
			}
			c.answer(want{resource.GetName(), isHost}, o, responses[:i+1], now)
		}
		if !isHost { // the removal of a host answers nobody
			for _, name := range r.GetRemovedResources() {
				c.answer(want{name, isHost}, refused, responses[:i+1], now)
			}
		}
	}
}

// answer notes that the last of some responses answers w, if that is waiting.
func (c *colds) answer(w want, o outcome, responses []*delta.Response, now time.Time) {
	asked, ok := c.take(w)
	if !ok {
		return
	}
	request, nonce := cold{want: w, asked: asked, outcome: o}, responses[len(responses)-1].GetNonce()
	if c.traceable < maxTraceable && c.tracer.hasRoom(o, now) {
		c.traceable++
		for _, r := range needed(request, responses) {
			if c.transits[r.GetNonce()] == nil {
				c.transits[r.GetNonce()] = &transit{typeURL: r.GetTypeUrl(), sent: now}
			}
			request.responses = append(request.responses, c.transits[r.GetNonce()])
		}
	}
	c.answered[nonce] = append(c.answered[nonce], request)
	c.open++
}

// settle ends the cold requests whose answer req accepts or rejects.
func (c *colds) settle(ctx context.Context, req *delta.Request, now time.Time) {
	nonce := req.GetResponseNonce()
	if t := c.transits[nonce]; t != nil {
		t.settle(req, now)
		delete(c.transits, nonce)
	}
	for _, request := range c.answered[nonce] {
		if req.GetErrorDetail() != nil && request.outcome == served {
			request.outcome = rejected
		}
		c.metrics.noteCold(ctx, request, now)
		if request.responses != nil {
			c.tracer.trace(ctx, c.envoy, request, now)
		}
		c.open--
	}
	delete(c.answered, nonce)
	if c.open == 0 && c.peak > smallMap {
		c.waiting, c.answered, c.transits, c.peak = nil, nil, nil, 0
	}
}
