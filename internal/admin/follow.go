package admin

import (
	"slices"
	"time"

	"google.golang.org/grpc"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/admin/apierr"
	"github.com/shingle-proxy/shingle/internal/admin/auth"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store/eventlog"
)

const (
	// heartbeat is how often a stream has its token looked up, and says how far it has come.
	heartbeat = 10 * time.Second
	// stallTimeout ends a stream whose reader takes nothing for this long.
	stallTimeout = time.Minute
	// eventsPerResponse keeps one far below the 4 MiB that gRPC clients accept.
	eventsPerResponse = 100
)

func (eventService) WatchEvents(req *shinglev1.WatchEventsRequest, stream grpc.ServerStreamingServer[shinglev1.WatchEventsResponse]) error {
	c := callOf(stream.Context())
	q := readEventQuery(c, req)
	after, err := q.start(c)
	if err != nil {
		return err
	}
	follower := c.feed.Follow(after)
	defer follower.Close()
	follower.Meek = c.caller.Confined()
	for beat := time.Now(); c.running.Err() == nil; {
		page, grown, err := follower.Next(c.ctx)
		if err != nil {
			return cursorError(c, err)
		}
		// A revocation is itself an event, so no later one gets past it.
		due := !time.Now().Before(beat)
		if due || auth.Expired(c.caller.Token) || revokedIn(page, c.caller) {
			if _, _, err := auth.Authenticate(c.ctx, c.Store, c.caller.Secret); err != nil {
				return err
			}
			beat = time.Now().Add(heartbeat)
		}
		if err := q.send(c, stream, page, due); err != nil {
			return apierr.Canceled.Errorf("the stream is closed")
		}
		if page.More {
			continue
		}
		select {
		case <-grown:
		case <-time.After(time.Until(beat)):
		case <-c.running.Done():
		case <-c.ctx.Done():
			return apierr.Canceled.Errorf("the stream is closed")
		}
	}
	return apierr.ShuttingDown.Errorf("this server is stopping; resume the stream on another")
}

// revokedIn reports whether an event of a page may be the end of the caller's token.
func revokedIn(page eventlog.Page, caller auth.Caller) bool {
	token, tenant := "tokens/"+caller.GetId(), model.TenantName(caller.GetTenant())
	return slices.ContainsFunc(page.Events, func(e eventlog.Event) bool {
		return e.GetAction() == shinglev1.Event_DELETED && (slices.Contains(e.GetResources(), token) || slices.Contains(e.GetResources(), tenant))
	})
}

// send sends what a page has for the caller, or if always is set, at least its cursor.
func (q eventQuery) send(c *call, stream grpc.ServerStreamingServer[shinglev1.WatchEventsResponse], page eventlog.Page, always bool) error {
	var events []*shinglev1.Event
	for _, e := range page.Events {
		m := q.show(c, e)
		if m == nil {
			continue
		}
		events = append(events, m)
		if len(events) == eventsPerResponse {
			if err := stream.Send(&shinglev1.WatchEventsResponse{Events: events, Cursor: m.GetCursor()}); err != nil {
				return err
			}
			events = nil
		}
	}
	if len(events) == 0 && !always {
		return nil
	}
	return stream.Send(&shinglev1.WatchEventsResponse{Events: events, Cursor: page.End.String()})
}
