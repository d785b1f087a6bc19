package replicas

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"
	"google.golang.org/protobuf/proto"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/internal/model/link"
	"github.com/shingle-proxy/shingle/internal/telemetry"
	"github.com/shingle-proxy/shingle/internal/util/wake"
)

// maxKeys is how many keys go in one message.
const maxKeys = 10_000

// A peer is one link to one shard. A link that is made again is another peer.
type peer struct {
	address string        // empty for the shard in this process
	wake    chan struct{} // there is something to send
	ended   <-chan struct{}

	// These are yet to be sent or answered. In wanted, true is a subscribe and false an
	// unsubscribe, and the later of the two replaces the earlier.
	wanted  map[model.Key]bool
	pending *link.Up
	syncs   map[uint64]chan struct{}
	hot     map[uint64]chan model.Heat
	lastID  uint64

	status    *link.Status
	seed      uint64 // for its rank
	heard     time.Time
	owed      map[model.Key]struct{} // subscribes that have not been answered
	owedSince time.Time              // since when none of them has
	slowUntil time.Time

	// As of the last time that the routes were considered.
	fitness
	loaded model.PartitionSet
	behind model.PartitionSet // of those, the ones that lack a change that a wait has confirmed
}

// want subscribes to a key or unsubscribes from it. With no peer it does nothing.
func (p *peer) want(key model.Key, wanted bool) {
	if p == nil {
		return
	}
	p.wanted[key] = wanted
	if len(p.owed) == 0 {
		p.owedSince = time.Now()
	}
	if wanted {
		p.owed[key] = struct{}{}
	} else {
		delete(p.owed, key)
	}
	wake.Signal(p.wake)
}

// sync sends a request like the one given. The channel is closed when it is answered,
// which with no peer is never.
func (p *peer) sync(like *link.Sync) (done <-chan struct{}, forget func()) {
	if p == nil {
		return nil, func() {}
	}
	p.lastID++
	request := proto.CloneOf(like)
	request.Id = p.lastID
	p.pending.Syncs = append(p.pending.Syncs, request)
	p.syncs[request.GetId()] = make(chan struct{})
	wake.Signal(p.wake)
	return p.syncs[request.GetId()], func() { delete(p.syncs, request.GetId()) }
}

// converse runs a link until it fails. The link has to end with its context.
func (h *Client) converse(ctx context.Context, envoys Envoys, address string, open func(context.Context) (link.End[link.Up, link.Down], error)) error {
	ctx, stop := context.WithCancelCause(ctx)
	var tasks sync.WaitGroup
	defer tasks.Wait()
	defer stop(nil)
	silence := time.AfterFunc(link.MaxSilence, func() { stop(errors.New("the shard has gone silent")) })
	defer silence.Stop()
	end, err := open(ctx)
	if err != nil {
		return err
	}

	p := &peer{
		address: address,
		wake:    make(chan struct{}, 1),
		ended:   ctx.Done(),
		wanted:  make(map[model.Key]bool),
		pending: new(link.Up),
		syncs:   make(map[uint64]chan struct{}),
		hot:     make(map[uint64]chan model.Heat),
		owed:    make(map[model.Key]struct{}),
	}
	defer h.lose(p)
	tasks.Go(func() { h.write(ctx, p, end, envoys) })
	for {
		down, err := end.Recv()
		if err != nil {
			stop(err)
			return context.Cause(ctx)
		}
		silence.Reset(link.MaxSilence)
		h.receive(p, down)
		if tickets := down.GetTickets(); tickets != nil {
			envoys.SetTickets(tickets.GetKeys(), time.Unix(tickets.GetRotateUnix(), 0))
		}
		for _, barrier := range down.GetBarriers() {
			tasks.Go(func() { h.pass(ctx, p, barrier, envoys) })
		}
	}
}

func (h *Client) lose(p *peer) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if _, ok := h.peers[p]; ok {
		delete(h.peers, p)
		h.reconsider(time.Now(), true)
		wake.Signal(h.review)
	}
}

func (h *Client) receive(p *peer, down *link.Down) {
	now := time.Now()
	h.mu.Lock()
	defer h.mu.Unlock()
	p.heard = now
	if roster := down.GetRoster(); roster != nil && h.roster.Position().Before(roster.Position()) {
		h.roster = roster
		wake.Signal(h.review)
	}
	for _, message := range down.GetAnswers() {
		answer, known := message.Model()
		if _, ok := p.owed[answer.Key]; ok {
			delete(p.owed, answer.Key)
			p.owedSince = now
		}
		h.noteAnswer(p, answer, known)
		_, subscribed := h.keys[answer.Key.Partition()][answer.Key]
		if receive := h.followed[answer.Key]; known && receive != nil {
			receive(answer)
		} else if known && subscribed && !answer.Position.Before(h.answers[answer.Key].Position) {
			h.answers[answer.Key] = answer
			wake.Signal(h.wake)
		}
	}
	if down.GetStatus() != nil {
		if p.status == nil {
			p.seed = xxhash.Sum64String(h.ID + " " + down.GetStatus().GetId())
			p.pending.Departed = h.departed.Values()
			p.tell(h.verdicts.Values()...)
		}
		h.hear(p, down.GetStatus(), now)
	}
	p.receiveHot(down.GetHotNames())
	for _, id := range down.GetSynced() {
		if done := p.syncs[id]; done != nil {
			close(done)
			delete(p.syncs, id)
		}
	}
}

// write sends until ctx ends. If a send fails, so does the next receive, with the cause.
func (h *Client) write(ctx context.Context, p *peer, end link.End[link.Up, link.Down], envoys Envoys) {
	reports := time.NewTicker(link.ReportInterval)
	defer reports.Stop()
	for report := true; ; {
		up := h.outgoing(p)
		if report {
			up.Report, up.Unsurveyed = h.report(envoys), envoys.Unsurveyed()
			if h.Health != nil {
				up.Health = h.Health(up.GetReport())
			}
		}
		if end.Send(up) != nil {
			return
		}
		select {
		case <-p.wake:
			report = false
		case <-reports.C:
			report = true
		case <-ctx.Done():
			return
		}
	}
}

// outgoing takes the next message for a peer. Syncs go only after all the subscribes
// that were made before them.
func (h *Client) outgoing(p *peer) *link.Up {
	h.mu.Lock()
	defer h.mu.Unlock()
	up := new(link.Up)
	if len(p.wanted) <= maxKeys {
		up, p.pending = p.pending, up
		up.Goodbye = h.leaving
	}
	for key, wanted := range p.wanted {
		if len(up.GetSubscribe())+len(up.GetUnsubscribe()) == maxKeys {
			wake.Signal(p.wake)
			return up
		}
		if wanted {
			up.Subscribe = append(up.Subscribe, key.String())
		} else {
			up.Unsubscribe = append(up.Unsubscribe, key.String())
		}
		delete(p.wanted, key)
	}
	p.wanted = make(map[model.Key]bool) // a map that has been large stays slow to walk
	return up
}

func (h *Client) report(envoys Envoys) *shinglev1.Router {
	report := &shinglev1.Router{Id: h.ID, Instance: h.instance, Relay: h.Local == nil, Envoys: envoys.List()}
	h.mu.Lock()
	defer h.mu.Unlock()
	report.Stale = h.stale
	for _, keys := range h.keys {
		report.SubscriptionCount += int32(len(keys))
	}
	report.SubscriptionCount -= int32(len(h.followed)) // which follow no name in use
	return report
}

// pass answers a shard's barrier.
func (h *Client) pass(ctx context.Context, p *peer, barrier *link.Barrier, envoys Envoys) {
	ctx, cancel := context.WithTimeout(ctx, time.Duration(barrier.GetTimeoutMillis())*time.Millisecond)
	defer cancel()
	result := h.result(ctx, barrier, envoys)
	h.mu.Lock()
	defer h.mu.Unlock()
	p.pending.BarrierResults = append(p.pending.BarrierResults, result)
	wake.Signal(p.wake)
}

func (h *Client) result(ctx context.Context, barrier *link.Barrier, envoys Envoys) *link.BarrierResult {
	if name, ok := hostname.FromWire(barrier.GetHolding()); ok {
		held := envoys.Holding(ctx, name)
		return &link.BarrierResult{Id: barrier.GetId(), Passed: !held.Incomplete, Holding: held.Envoys}
	}
	if n := barrier.GetHottest(); n > 0 {
		return &link.BarrierResult{Id: barrier.GetId(), Heat: envoys.Hottest(ctx, int(n))}
	}
	ctx, span := telemetry.Join(ctx, h.Tracer, barrier.GetTraceparent(), "barrier")
	change, err := model.ParseChange(barrier.GetChangeToken())
	var instances []string
	if err == nil {
		instances, err = envoys.Wait(ctx, change)
	}
	telemetry.End(span, err)
	h.mu.Lock()
	defer h.mu.Unlock()
	// The wait has brought the replica in use up to the change, and its status with it. Any other
	// that cannot read the record would serve its old form after a failover.
	for replica := range h.peers {
		if err == nil && replica.loaded.Has(change.Key.Partition()) && replica.status.CannotRead(change.Key) {
			err = &model.UnreadableError{Shard: replica.status.GetId()}
		}
	}
	if err == nil && change.Key.Kind != model.KindChallenges { // a copy that lacks one serves no visitor wrongly
		h.confirm(change)
	}
	return link.NewBarrierResult(barrier.GetId(), instances, err)
}
