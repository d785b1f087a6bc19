// Package link is the protocol between routers and shards.
package link

import (
	"context"
	"sync"
	"time"

	"google.golang.org/protobuf/reflect/protoreflect"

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

// recordFields has a field for each kind of record, which is named for the kind.
var recordFields = sync.OnceValue(func() protoreflect.OneofDescriptor {
	return new(Answer).ProtoReflect().Descriptor().Oneofs().ByName("record")
})

// NewAnswer returns a as a message, which shares its record.
func NewAnswer(a model.Answer) *Answer {
	m := &Answer{Key: a.Key.String(), Position: NewPosition(a.Position), PrivateKey: a.PrivateKey, Secrets: a.Secrets}
	if a.Record != nil {
		record := a.Record.ProtoReflect()
		m.ProtoReflect().Set(recordFields().Fields().ByName(protoreflect.Name(a.Key.Kind)), protoreflect.ValueOfMessage(record))
	}
	return m
}

// Model is the inverse of [NewAnswer]. It reports false for "cannot tell", when only
// the key is of use.
func (m *Answer) Model() (model.Answer, bool) {
	key, ok := model.ParseKey(m.GetKey())
	a := model.Answer{Key: key, Position: m.GetPosition().Model(), PrivateKey: m.GetPrivateKey(), Secrets: m.GetSecrets()}
	if answer := m.ProtoReflect(); m.GetRecord() != nil {
		a.Record, _ = answer.Get(answer.WhichOneof(recordFields())).Message().Interface().(model.Record)
	}
	return a, ok && a.Position != model.Position{}
}
