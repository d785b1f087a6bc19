package admin

import (
	"context"
	"errors"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/admin/apierr"
	"github.com/shingle-proxy/shingle/internal/admin/auth"
	"github.com/shingle-proxy/shingle/internal/admin/request"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/eventlog"
)

// fromNow is the `after` that skips all that has happened.
const fromNow = "now"

type eventService struct {
	shinglev1.UnimplementedEventServiceServer
}

type eventsRequest interface {
	GetParent() string
	GetResource() string
	GetAfter() string
}

// An eventQuery says which events a request is for. Its zero value is for all.
type eventQuery struct {
	tenant string
	// A resource is wanted by its name, or if it is any tenant's domain, by how that ends.
	name, suffix string
	after        eventlog.Cursor
	fromNow      bool
}

func readEventQuery(c *call, req eventsRequest) eventQuery {
	q := eventQuery{tenant: c.check.ListParent(req.GetParent()), fromNow: req.GetAfter() == fromNow}
	if text := req.GetAfter(); text != "" && !q.fromNow {
		var ok bool
		q.after, ok = eventlog.ParseCursor(text)
		if !ok {
			c.check.Invalid("after", `must be a cursor that this API returned, or "now"`)
		}
	}
	const field = "resource"
	switch name := req.GetResource(); {
	case name == "":
	case strings.HasPrefix(name, "tokens/"):
		q.name = "tokens/" + c.check.TokenName(field, name)
	case strings.Count(name, "/") == 3 && strings.Split(name, "/")[2] == "webhooks":
		q.name = model.WebhookName(c.check.WebhookName(field, name))
	case strings.Count(name, "/") < 2:
		q.name = model.TenantName(c.check.TenantName(field, name))
	case !strings.Contains(name[strings.IndexByte(name, '/')+1:], "/domains/"):
		site := c.check.SiteName(field, name)
		q.name = model.SiteName(site.Tenant, site.ID)
	default:
		d := c.check.DomainName(field, name)
		q.name = model.DomainName(d.Tenant, d.Host.String())
		if d.Tenant == request.AnyTenant {
			q.name, q.suffix = "", "/domains/"+d.Host.String()
		}
	}
	return q
}

// start returns the cursor that the events are to follow.
func (q eventQuery) start(c *call) (after eventlog.Cursor, err error) {
	after = q.after
	err = c.work.View(func(tx *store.Tx) (err error) {
		if q.fromNow {
			after, err = eventlog.End(tx)
		}
		return err
	})
	return after, err
}

// show returns e, or nil if it is not asked for or not for the caller to see.
func (q eventQuery) show(c *call, e eventlog.Event) *shinglev1.Event {
	wanted := func(name string) bool { return (q.name == "" || name == q.name) && strings.HasSuffix(name, q.suffix) }
	if !c.caller.SeesEvent(e.Event) || q.tenant != "" && q.tenant != e.GetTenant() || !slices.ContainsFunc(e.GetResources(), wanted) {
		return nil
	}
	return showEvent(c.caller, e)
}

func showEvent(caller auth.Caller, e eventlog.Event) *shinglev1.Event {
	m := &shinglev1.Event{
		Cursor:        e.Cursor.String(),
		EventTime:     timestamp(e.UnixMilli),
		Action:        e.GetAction(),
		Resources:     e.GetResources(),
		ChangedFields: e.GetChangedFields(),
		SiteVersion:   e.GetSiteVersion(),
		Detail:        e.GetDetail(),
		Problem:       e.GetProblem(),
	}
	for _, uid := range e.GetResourceUids() {
		m.ResourceUids = append(m.ResourceUids, formatUID(uid))
	}
	switch {
	case e.Author == "":
		m.Author = "shingle"
	case caller.SeesAuthor(e.Author):
		m.Author, m.Person = "tokens/"+e.Author, e.Person
	default:
		m.Author = "platform"
	}
	if e.GetTenant() != "" {
		m.Tenant = model.TenantName(e.GetTenant())
	}
	if !caller.Confined() {
		m.Counterpart = e.GetCounterpart()
	}
	return m
}

// cursorError explains what the store has against a cursor.
func cursorError(c *call, err error) error {
	switch {
	case errors.Is(err, store.ErrCursor):
		c.check.Invalid("after", "%v", err)
		return c.check.Refusal()
	case errors.Is(err, store.ErrGap):
		return apierr.CursorExpired.Errorf("%v; start again from the oldest event or from now, and list afresh whatever you keep in step", err)
	}
	return err
}

func (eventService) ListEvents(ctx context.Context, req *shinglev1.ListEventsRequest) (*shinglev1.ListEventsResponse, error) {
	c := callOf(ctx)
	q, size := readEventQuery(c, req), c.check.PageSize(req.GetPageSize())
	tokens, read := request.NewPageTokens("Event", q.tenant, req.GetResource()+" "+req.GetAfter()), c.feed.Read
	if req.GetNewestFirst() {
		tokens, read = request.NewPageTokens("Event, newest first", q.tenant, req.GetResource()), c.feed.ReadBack
		if req.GetAfter() != "" {
			c.check.Invalid("after", "cannot be given with newest_first")
		}
	}
	if req.GetPageToken() != "" {
		text, ours := tokens.Decode(req.GetPageToken())
		after, ok := eventlog.ParseCursor(text)
		q.after, q.fromNow = after, false
		if !ours || !ok {
			c.check.RefusePageToken()
		}
	}
	cursor, err := q.start(c)
	if err != nil {
		return nil, err
	}
	events, cursor, more, err := q.list(c, read, cursor, size)
	if err != nil {
		return nil, cursorError(c, err)
	}
	resp := &shinglev1.ListEventsResponse{Events: events, Cursor: cursor.String()}
	if more {
		resp.NextPageToken = tokens.Encode(resp.GetCursor())
	}
	if req.GetNewestFirst() {
		resp.Cursor = ""
	}
	return resp, nil
}

// A logReader returns the page that lies beyond a cursor, in one direction.
type logReader func(context.Context, eventlog.Cursor) (eventlog.Page, error)

// list returns up to size events beyond a cursor, how far it looked, and whether there may be more.
func (q eventQuery) list(c *call, read logReader, cursor eventlog.Cursor, size int) (events []*shinglev1.Event, _ eventlog.Cursor, more bool, err error) {
	room := maxPageBytes
	for scanned := 0; scanned < maxScan; {
		page, err := read(c.ctx, cursor)
		if err != nil {
			return nil, cursor, false, err
		}
		for _, e := range page.Events {
			if m := q.show(c, e); m != nil {
				room -= proto.Size(m)
				if len(events) == size || room < 0 {
					return events, cursor, true, nil
				}
				events = append(events, m)
			}
			cursor = e.Cursor
		}
		cursor = page.End
		if !page.More {
			return events, cursor, false, nil
		}
		scanned += max(len(page.Events), store.SegmentSpan) // a read has its cost, however little it finds
	}
	return events, cursor, true, nil
}
