package main

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"

	"github.com/shingle-proxy/shingle/internal/certs/pki"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/link"
	"github.com/shingle-proxy/shingle/loadtest/chaos/judge"
	"github.com/shingle-proxy/shingle/loadtest/chaos/plan"
)

// heardWithin is how lately a shard must have spoken for its copy to count. One that is
// starved of CPU is thus not taken to be within anybody's reach.
const heardWithin = 3 * link.Heartbeat

// A surveyor records what is within reach: the faults in force, and what each shard says that
// its copy has. It hears that on a link of its own, which no fault cuts.
type surveyor struct {
	rig    *rig
	record *recorder

	mu     sync.Mutex
	faults map[*plan.Fault]struct{}
	heard  map[string]statement // by shard
}

type statement struct {
	judge.Copy
	at time.Time
}

func newSurveyor(r *rig, record *recorder) *surveyor {
	return &surveyor{rig: r, record: record, faults: make(map[*plan.Fault]struct{}), heard: make(map[string]statement)}
}

func (s *surveyor) begin(f *plan.Fault) {
	s.record.note(func(h *judge.History) { h.Onsets = append(h.Onsets, time.Now()) })
	s.mu.Lock()
	s.faults[f] = struct{}{}
	s.mu.Unlock()
	s.survey()
}

func (s *surveyor) end(f *plan.Fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.faults, f)
}

func (s *surveyor) survey() {
	s.mu.Lock()
	defer s.mu.Unlock()
	survey := judge.Survey{At: time.Now(), Copies: make(map[string]judge.Copy)}
	for f := range s.faults {
		switch {
		case f.Condition.Cut():
			survey.Cuts = append(survey.Cuts, f.Routes...)
		case f.Kind != plan.Impair && f.Kind != plan.FillDisk:
			survey.Down = append(survey.Down, f.Part)
		}
	}
	for shard, said := range s.heard {
		if survey.At.Sub(said.at) < heardWithin {
			survey.Copies[shard] = said.Copy
		}
	}
	s.record.note(func(h *judge.History) { h.Surveys = append(h.Surveys, survey) })
}

// connect keeps a link to each shard until ctx ends.
func (s *surveyor) connect(ctx context.Context, links *sync.WaitGroup) error {
	identity, err := pki.Load(s.rig.tlsDir("router"), slog.New(slog.DiscardHandler))
	if err != nil {
		return err
	}
	creds := pki.Security{Identity: identity}.ClientCredentials(pki.Shard)
	for i := range s.rig.shards {
		links.Go(func() {
			for hold(pollInterval)(ctx) == nil {
				_ = s.listen(ctx, &s.rig.shards[i], creds) // a shard that is not heard is in no survey
			}
		})
	}
	return nil
}

// listen plays a router that has no Envoys. It never reports, so the shard does not list it.
func (s *surveyor) listen(ctx context.Context, shard *shard, creds credentials.TransportCredentials) error {
	conn, err := grpc.NewClient(shard.Link.String(), grpc.WithTransportCredentials(creds))
	if err != nil {
		return err
	}
	defer conn.Close()
	stream, err := link.NewShardClient(conn).Link(ctx)
	for err == nil {
		var down *link.Down
		down, err = stream.Recv()
		if err != nil {
			break
		}
		if status := down.GetStatus(); status != nil {
			s.mu.Lock()
			s.heard[shard.id] = statement{judge.Copy{Partitions: model.SetOf(status.GetLoaded()), Position: status.GetPosition().Model()}, time.Now()}
			s.mu.Unlock()
		}
		up := new(link.Up)
		for _, barrier := range down.GetBarriers() {
			up.BarrierResults = append(up.BarrierResults, &link.BarrierResult{Id: barrier.GetId(), Passed: true})
		}
		err = stream.Send(up)
	}
	return err
}

// run takes surveys until ctx ends.
func (s *surveyor) run(ctx context.Context) error {
	var links sync.WaitGroup
	defer links.Wait()
	if err := s.connect(ctx, &links); err != nil {
		return err
	}
	every(ctx.Done(), link.Heartbeat, s.survey)
	s.survey()
	return nil
}
