package link_test

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/link"
)

// sent returns a message as the other end of a network gets it.
func sent[M proto.Message](t *testing.T, m M) M {
	t.Helper()
	encoded, err := proto.Marshal(m)
	received := m.ProtoReflect().New().Interface()
	if err := errors.Join(err, proto.Unmarshal(encoded, received)); err != nil {
		t.Fatal(err)
	}
	return received.(M)
}

func TestAnAnswerArrivesAsItWasGiven(t *testing.T) {
	at := model.Position{Epoch: 3, Revision: 7}
	domain := &model.Domain{Hostname: "shop.example.com", Tenant: "acme"}
	for _, want := range []model.Answer{
		{Key: domain.Key(), Position: at, Record: domain, PrivateKey: []byte("key")},
		{Key: domain.Key(), Position: at},
		{Key: model.TenantKey("acme"), Position: at, Record: new(model.Tenant)}, // empty, but not absent
		{Key: model.SiteKey("acme", "web"), Position: at, Record: &model.Site{Id: "web"}},
		{Key: model.ChainKey("c"), Position: at, Record: new(model.Chain)},
		{Key: model.ProbeKey, Position: at, Record: &model.Challenges{ProbeKey: []byte("k")}},
	} {
		got, known := sent(t, link.NewAnswer(want)).Model()
		if !known || got.Key != want.Key || got.Position != at || !proto.Equal(got.Record, want.Record) || !slices.Equal(got.PrivateKey, want.PrivateKey) {
			t.Errorf("got %v, %v; want %v", got, known, want)
		}
	}
	if got, known := sent(t, link.NewAnswer(model.Answer{Key: domain.Key()})).Model(); known || got.Key != domain.Key() {
		t.Errorf("an answer with no position is %v, known: %v; want it to say that the shard cannot tell", got, known)
	}
}

func TestABarrierResultKeepsItsError(t *testing.T) {
	for _, want := range []error{
		nil,
		new(model.LagError),
		&model.LagError{Envoys: []string{"a", "b"}},
		&model.RejectedError{Envoy: "a", Reason: "its port is taken"},
		&model.RejectedError{Envoy: "a", Reason: "no good", Culprit: model.Version{Key: model.SiteKey("acme", "web"), Number: 2}},
		&model.UnreadableError{Shard: "s"},
		new(model.UnreadableError),
	} {
		if got := sent(t, link.NewBarrierResult(1, nil, want)).Err(); !reflect.DeepEqual(got, want) {
			t.Errorf("got %#v, want %#v", got, want)
		}
	}
	if err := sent(t, link.NewBarrierResult(1, nil, errors.New("of no known kind"))).Err(); err == nil {
		t.Error("an unknown failure passes")
	}
}

func TestAPartitionIsAtTheShardsPositionUnlessItIsAhead(t *testing.T) {
	least, ahead := model.Position{Epoch: 1, Revision: 5}, model.Position{Epoch: 2, Revision: 1}
	status := sent(t, &link.Status{Position: link.NewPosition(least), Ahead: map[uint32]*link.Position{7: link.NewPosition(ahead)}})
	if status.PositionOf(6) != least || status.PositionOf(7) != ahead {
		t.Errorf("got %v and %v", status.PositionOf(6), status.PositionOf(7))
	}
}

func TestAPipeEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	router, shard := link.Pipe(ctx)
	up := &link.Up{Subscribe: []string{"tenant/acme"}}
	if err := router.Send(up); err != nil {
		t.Fatal(err)
	}
	if got, err := shard.Recv(); got != up || err != nil {
		t.Errorf("got %v, %v", got, err)
	}
	cancel()
	if _, err := router.Recv(); !errors.Is(err, context.Canceled) {
		t.Errorf("Recv after the end: %v", err)
	}
}
