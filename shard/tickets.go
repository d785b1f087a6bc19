package shard

import (
	"context"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/shingle-proxy/shingle/internal/model/link"
	"github.com/shingle-proxy/shingle/internal/util/wake"
	"github.com/shingle-proxy/shingle/store/membership"
)

const (
	// ticketsInterval is how often a shard reads the keys of session tickets, and rotates them if that is due.
	ticketsInterval = time.Minute
	ticketsRetry    = time.Second
)

// keepTickets has the links told of the keys of session tickets, until ctx ends. The follower logs what is wrong with etcd.
func (s *Server) keepTickets(ctx context.Context) {
	for ctx.Err() == nil {
		keys, rotated, err := membership.TicketKeys(ctx, s.shard.store, time.Now())
		if err != nil {
			wake.Sleep(ctx, ticketsRetry)
			continue
		}
		if next := (&link.Tickets{Keys: keys, RotateUnix: rotated.Unix()}); !proto.Equal(next, s.tickets.Load()) {
			s.tickets.Store(next)
		}
		wake.Sleep(ctx, ticketsInterval)
	}
}
