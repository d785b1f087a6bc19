package admin

import (
	"net/http"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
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
	q := c.eventQuery(req)
	after, err := q.start(c)
	if err != nil {
		return err
	}
	follower := c.feed.Follow(after)
	defer follower.Close()
	for beat := time.Now(); c.running.Err() == nil; {
		page, grown, err := follower.Next(c.ctx)
		if err != nil {
			return c.cursorError(err)
		}
		// A revocation is itself an event, so no later one gets past it.
		due := !time.Now().Before(beat)
		if due || expired(c.caller) || slices.ContainsFunc(page.Events, c.revokedBy) {
			if _, _, err := authenticate(c.ctx, c.Store, c.secret); err != nil {
				return err
			}
			beat = time.Now().Add(heartbeat)
		}
		if err := q.send(c, stream, page, due); err != nil {
			return canceled.errorf("the stream is closed")
		}
		if page.More {
			continue
		}
		select {
		case <-grown:
		case <-time.After(time.Until(beat)):
		case <-c.running.Done():
		case <-c.ctx.Done():
			return canceled.errorf("the stream is closed")
		}
	}
	return shuttingDown.errorf("this server is stopping; resume the stream on another")
}

// revokedBy reports whether e may be the end of the caller's token.
func (c *call) revokedBy(e eventlog.Event) bool {
	return e.GetAction() == shinglev1.Event_DELETED && slices.ContainsFunc(e.GetResources(), func(name string) bool {
		return name == "tokens/"+c.caller.GetId() || name == formatTenant(c.caller.GetTenant())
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
		if events = append(events, m); len(events) == eventsPerResponse {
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

// follows reports whether r asks for a stream of events.
func follows(r *http.Request) bool {
	return r.URL.Path == shinglev1.EventService_WatchEvents_FullMethodName || strings.HasSuffix(r.URL.Path, "/events:watch")
}

// An endless is a response that may go on for as long as it is being read.
type endless struct{ http.ResponseWriter }

// Write reports no failure, which the gateway would log as an error of ours. One ends the
// request's context, and with that the stream.
func (w endless) Write(p []byte) (int, error) {
	_ = http.NewResponseController(w.ResponseWriter).SetWriteDeadline(time.Now().Add(stallTimeout))
	_, _ = w.ResponseWriter.Write(p)
	return len(p), nil
}

// Flush is what gRPC requires.
func (w endless) Flush() { _ = http.NewResponseController(w.ResponseWriter).Flush() }
