package delta

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"

	"github.com/shingle-proxy/shingle/internal/envoy/render"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/util/textutil"
)

// maxResponseBytes is where a response is split, well within gRPC's usual limit.
const maxResponseBytes = 1 << 20

// A step is a kind of delivery. A flush sends them in this order, in which nothing
// arrives before what it needs, or leaves before what needs it.
type step int

const (
	sendClusters step = iota
	sendListeners
	sendScopes
	sendTables
	openTables
	removeSecrets
	sendStubs
	answerMisses
	sendSecrets
	tellReadiness
	// What follows is less urgent than a visitor who has something to come for.
	refuseSecrets
	denyMisses
	switchTables
	evictSecrets
	removeStubs
	renewMisses // no answer may come between this and the next, or Envoy would not ask again
	removeMisses
	removeScopes
	removeListeners
	removeClusters
)

func (s step) typeURL() string {
	switch s {
	case sendClusters, removeClusters:
		return render.ClusterType
	case sendListeners, removeListeners:
		return render.ListenerType
	case sendScopes, removeScopes:
		return render.ScopeType
	case sendTables, tellReadiness, renewMisses:
		return render.TableType
	case removeSecrets, sendSecrets, refuseSecrets, evictSecrets:
		return render.SecretType
	default:
		return render.HostType
	}
}

// A class is a kind of work that is paced by how much of it Envoy has yet to answer.
type class int

const (
	unpaced class = iota
	unknown
	eviction
	classes
)

// A delivery is one resource of a response. Without a body it is a removal or the answer
// to a miss, and without a name it only sees to it that there is a response.
type delivery struct {
	step     step
	group    int  // those of one step and group may share a response
	alone    bool // but this one may not
	name     string
	body     *render.Resource
	position model.Position
	mark     int64
	note     string
	marker   string // the version of a NACK marker

	class class
	work  int64     // its part of the outbox's backlog
	done  func(ack) // if set, is called when Envoy answers
}

func (d *delivery) version() version { return version{d.body.Hash, d.position, d.mark, d.note} }

// An ack is Envoy's answer to a response. It accepts or rejects the whole.
type ack struct {
	accepted bool
	alone    bool // the response had one resource, so a rejection is of that
	reason   string
}

// An outbox gathers deliveries into responses, and matches Envoy's answers to them.
type outbox struct {
	pending    []delivery
	inFlight   map[string][]delivery // by nonce
	nonces     uint64
	class      class        // of what is being added
	unanswered [classes]int // deliveries that are pending or in flight
	backlog    int64        // the background work among those. See [backgroundWindow].
}

func (o *outbox) add(d delivery) {
	d.class = o.class
	o.unanswered[d.class]++
	o.pending = append(o.pending, d)
}

// as counts what fn adds as work of a class.
func (o *outbox) as(c class, fn func()) {
	o.class = c
	fn()
	o.class = unpaced
}

// weigh counts the pending deliveries from an index on as background work. They are for one
// bucket, which has about so many stubs, and Envoy builds all of those again if one changes.
func (o *outbox) weigh(from, bucketSize int) {
	var lastHost *delivery
	for i := from; i < len(o.pending); i++ {
		d := &o.pending[i]
		d.work = leastWork
		if d.body != nil {
			d.work = d.body.Cost
		}
		o.backlog += d.work
		if d.step.typeURL() == render.HostType {
			lastHost, bucketSize = d, bucketSize-1
		}
	}
	if lastHost != nil && bucketSize > 0 {
		neighbours := int64(bucketSize) * lastHost.work
		lastHost.work, o.backlog = lastHost.work+neighbours, o.backlog+neighbours
	}
}

func (o *outbox) flush(now time.Time) []*Response {
	slices.SortStableFunc(o.pending, func(a, b delivery) int {
		return cmp.Or(cmp.Compare(a.step, b.step), cmp.Compare(a.group, b.group))
	})
	if o.inFlight == nil && len(o.pending) > 0 {
		o.inFlight = make(map[string][]delivery)
	}
	var responses []*Response
	for rest := o.pending; len(rest) > 0; {
		o.nonces++
		response := &Response{TypeUrl: rest[0].step.typeURL(), Nonce: strconv.FormatUint(o.nonces, 10)}
		n := fill(response, rest, now)
		o.inFlight[response.GetNonce()], rest = rest[:n], rest[n:]
		responses = append(responses, response)
	}
	o.pending = nil
	return responses
}

// fill puts as many deliveries as can go together into a response, and says how many.
func fill(response *Response, deliveries []delivery, now time.Time) int {
	first, size := deliveries[0], 0
	names := make(map[string]bool)
	for n, d := range deliveries {
		if n > 0 && (d.step != first.step || d.group != first.group || d.alone || first.alone || size > maxResponseBytes) {
			return n
		}
		if d.name == "" || d.body == nil && names[d.name] {
			continue
		}
		if names[d.name] {
			return n // Envoy rejects a response that names anything twice
		}
		names[d.name] = true
		size += 2 * len(d.name)

		if d.body == nil && d.step != answerMisses && d.step != denyMisses {
			response.RemovedResources = append(response.RemovedResources, d.name)
			continue
		}
		resource := &discoveryv3.Resource{Name: d.name}
		if response.GetTypeUrl() == render.HostType {
			resource.Aliases = []string{d.name} // what waiting requests are matched by
		}
		if d.body != nil {
			resource.Version, resource.Resource = d.version().String(), d.body.Named(d.name)
			size += len(resource.GetResource().GetValue())
		} else {
			// With a version that Envoy has, it would pass for a heartbeat and wake nobody.
			prefix := "missing-"
			if d.step == answerMisses {
				prefix = foundPrefix
			}
			resource.Version = cmp.Or(d.marker, prefix+strconv.FormatInt(now.UnixNano(), 36)+"-"+response.GetNonce())
		}
		response.Resources = append(response.Resources, resource)
	}
	return len(deliveries)
}

// settle gives the answer in req, if it has one, to the deliveries that it is for.
func (o *outbox) settle(req *Request) {
	deliveries := o.inFlight[req.GetResponseNonce()]
	delete(o.inFlight, req.GetResponseNonce())
	if len(o.inFlight) == 0 {
		o.inFlight = nil // a map never shrinks
	}
	v := ack{accepted: req.GetErrorDetail() == nil, alone: len(deliveries) == 1}
	if !v.accepted {
		v.reason = RejectionReason(req)
	}
	for _, d := range deliveries {
		o.unanswered[d.class]--
		o.backlog -= d.work
		if d.done != nil {
			d.done(v)
		}
	}
}

// Subject returns the type of what req answers, and is called before [Stream.Receive]. A site's
// route table counts as a virtual host, since a tenant's content can be at fault there and in no other table.
func (s *Stream) Subject(req *Request) (typeURL string) {
	if sent := s.outbox.inFlight[req.GetResponseNonce()]; req.GetTypeUrl() == render.TableType && len(sent) == 1 && render.IsSiteTable(sent[0].name) {
		return render.HostType
	}
	return req.GetTypeUrl()
}

// RejectionReason returns Envoy's reason, which may quote the secret that it rejects,
// in a form that is safe to show.
func RejectionReason(req *Request) string {
	text := req.GetErrorDetail().GetMessage()
	// This comes after a dump of the whole resource, with every header's value.
	text = text[max(0, strings.LastIndex(text, "Proto constraint validation failed")):]
	return cmp.Or(textutil.Scrub(text), "it gave no reason")
}
