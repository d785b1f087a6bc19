// Package link is the protocol between routers and shards.
package link

import (
	"context"
	"time"

	"github.com/shingle-proxy/shingle/internal/model"
)

const (
	// Heartbeat is the longest that a shard stays silent on a link.
	Heartbeat = 250 * time.Millisecond
	// ReportInterval is the same for a router.
	ReportInterval = time.Second
	// MaxSilence is how long either end waits for the other before it closes the link.
	MaxSilence = 10 * time.Second
	// MaxMessage bounds a message. Both ends split theirs well below it.
	MaxMessage = 32 << 20
)

// An End is one end of a link: a gRPC stream, or half of a [Pipe]. One goroutine may
// send while another receives. A message is not changed once it has been sent.
type End[Out, In any] interface {
	Send(*Out) error
	Recv() (*In, error)
}

// Pipe returns the ends of a link within the process, which lasts until ctx ends.
func Pipe(ctx context.Context) (router End[Up, Down], shard End[Down, Up]) {
	up, down := make(chan *Up, 1), make(chan *Down, 1)
	return pipe[Up, Down]{ctx, up, down}, pipe[Down, Up]{ctx, down, up}
}

type pipe[Out, In any] struct {
	ctx context.Context
	out chan<- *Out
	in  <-chan *In
}

func (p pipe[Out, In]) Send(m *Out) error {
	select {
	case p.out <- m:
		return nil
	case <-p.ctx.Done():
		return p.ctx.Err()
	}
}

func (p pipe[Out, In]) Recv() (*In, error) {
	select {
	case m := <-p.in:
		return m, nil
	case <-p.ctx.Done():
		return nil, p.ctx.Err()
	}
}

// NewPosition returns p as a message.
func NewPosition(p model.Position) *Position { return &Position{Epoch: p.Epoch, Revision: p.Revision} }

// Model is the inverse of [NewPosition].
func (p *Position) Model() model.Position {
	return model.Position{Epoch: p.GetEpoch(), Revision: p.GetRevision()}
}

// NewAnswer returns a as a message, which shares its record.
func NewAnswer(a model.Answer) *Answer {
	m := &Answer{Key: a.Key.String(), Position: NewPosition(a.Position), PrivateKey: a.PrivateKey}
	switch r := a.Record.(type) {
	case *model.Tenant:
		m.Record = &Answer_Tenant{r}
	case *model.Site:
		m.Record = &Answer_Site{r}
	case *model.Domain:
		m.Record = &Answer_Domain{r}
	case *model.Chain:
		m.Record = &Answer_Chain{r}
	case *model.Challenges:
		m.Record = &Answer_Challenges{r}
	}
	return m
}

// Model is the inverse of [NewAnswer]. It reports false for "cannot tell", when only
// the key is of use.
func (m *Answer) Model() (model.Answer, bool) {
	key, ok := model.ParseKey(m.GetKey())
	a := model.Answer{Key: key, Position: m.GetPosition().Model(), PrivateKey: m.GetPrivateKey()}
	switch r := m.GetRecord().(type) {
	case *Answer_Tenant:
		a.Record = r.Tenant
	case *Answer_Site:
		a.Record = r.Site
	case *Answer_Domain:
		a.Record = r.Domain
	case *Answer_Chain:
		a.Record = r.Chain
	case *Answer_Challenges:
		a.Record = r.Challenges
	}
	return a, ok && a.Position != model.Position{}
}
