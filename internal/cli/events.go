package cli

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
)

const (
	// silenceLimit is three of the API's heartbeats.
	silenceLimit = 30 * time.Second
	resumePause  = time.Second
)

// An eventLog is the events command.
type eventLog struct {
	*client
	tenant, resource, after string
	table                   *table // once its header is written
}

func eventsCommand(c *client) *cobra.Command {
	l := &eventLog{client: c}
	var follow bool
	cmd := &cobra.Command{
		Use:   "events",
		Short: "Show who changed what, oldest first",
		Long:  "Show who changed what, oldest first. With -o json, each event is one line.",
		Example: `  shingle events --resource shop.example.com
  shingle events --tenant acme --follow --after now -o json`,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: c.run(func(ctx context.Context, _ string) error {
			l.tenant = cmp.Or(l.tenant, anyTenant)
			if follow {
				return l.follow(ctx)
			}
			return l.list(ctx)
		}),
	}
	flags := cmd.Flags()
	flags.BoolVarP(&follow, "follow", "f", false, "go on as events happen, and resume if the connection is lost")
	flags.Var(parsedFlag[string]{&l.resource, resourceName}, "resource", "only those of this `name`: a tenant, TENANT/SITE, a hostname or tokens/ID")
	flags.Var(textFlag(&l.after), "after", "only those after this `cursor`, or now")
	addTenant(c, cmd, &l.tenant, "only this `tenant`'s")
	return c.withFlags(cmd)
}

// resourceName expands a name of any kind. Only a hostname has a dot.
func resourceName(text string) (string, error) {
	switch {
	case strings.Contains(text, "."):
		return domainName(text, "")
	case strings.HasPrefix(text, "tokens/"):
		return tokenName(text)
	case strings.Count(text, "/") == 3 && strings.Contains(text, "/webhooks/"):
		return webhookName(text)
	case tenantPattern.MatchString(text):
		return tenantName(text)
	}
	return siteName(text)
}

func (l *eventLog) list(ctx context.Context) error {
	req := &shinglev1.ListEventsRequest{Parent: l.tenant, Resource: l.resource, After: l.after, PageSize: maxPageSize}
	for {
		page, err := shinglev1.NewEventServiceClient(l).ListEvents(ctx, req)
		if err != nil {
			return err
		}
		req.PageToken = page.GetNextPageToken()
		if len(page.GetEvents()) == 0 && req.GetPageToken() != "" {
			continue
		}
		if err := l.print(page.GetEvents()); err != nil || req.GetPageToken() == "" {
			return err
		}
	}
}

// follow gives up at once on an API that has never answered, and never on one that has.
func (l *eventLog) follow(ctx context.Context) error {
	for established := false; ; {
		answered, err := l.watch(ctx)
		established = established || answered
		if ctx.Err() != nil || !established || statusCode(err) != codes.Unavailable && !hasReason(err, "RATE_LIMITED") {
			return cmp.Or(ctx.Err(), err)
		}
		if answered {
			cause, _, _ := strings.Cut(err.Error(), "; ")
			l.notef("note: %s; resuming", cause)
		}
		select {
		case <-time.After(resumePause):
		case <-ctx.Done():
		}
	}
}

// watch prints one stream until it fails, and keeps l.after up with it.
func (l *eventLog) watch(ctx context.Context) (answered bool, err error) {
	if err := l.connect(ctx); err != nil {
		return false, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	silence := time.AfterFunc(l.timeout, cancel)
	defer silence.Stop()
	stream, err := shinglev1.NewEventServiceClient(l).WatchEvents(ctx, &shinglev1.WatchEventsRequest{Parent: l.tenant, Resource: l.resource, After: l.after})
	for err == nil {
		var resp *shinglev1.WatchEventsResponse
		resp, err = stream.Recv()
		if err != nil {
			break
		}
		silence.Stop() // a slow pipe is no fault of the API's
		if err := l.print(resp.GetEvents()); err != nil {
			return true, err
		}
		l.after, answered = resp.GetCursor(), true
		silence.Reset(max(l.timeout, silenceLimit))
	}
	if ctx.Err() != nil {
		return answered, &apiError{code: codes.Unavailable, text: fmt.Sprintf("the API at %s is not answering", l.endpoint.address)}
	}
	e := l.callError(err, stream != nil && len(stream.Trailer()) > 0)
	if answered && e.reason == "" { // the connection's, however gRPC puts it
		e.code = codes.Unavailable
	}
	return answered, e
}

func (l *eventLog) print(events []*shinglev1.Event) error {
	if l.output == formatJSON {
		return l.printLines(events)
	}
	if l.table == nil {
		l.table = newTable(l.env.Stdout)
		l.table.widths = []int{20, 32, 9, 24, 12} // those of a usual row, as the first may be yet to come
		l.table.add("TIME", "AUTHOR", "ACTION", "RESOURCE", "DETAILS", "CURSOR")
	}
	for _, e := range events {
		resource := strings.TrimPrefix(strings.Join(e.GetResources()[:min(1, len(e.GetResources()))], ""), "tenants/")
		if more := len(e.GetResources()) - 1; more > 0 {
			resource += fmt.Sprintf(" and %d more", more)
		}
		author := cmp.Or(e.GetPerson(), short(e.GetAuthor()))
		l.table.add(timestamp(e.GetEventTime()), author, word(e.GetAction()), resource, cmp.Or(eventDetails(e), "-"), e.GetCursor())
	}
	return l.table.flush()
}

func (l *eventLog) printLines(events []*shinglev1.Event) error {
	var out bytes.Buffer
	for _, e := range events {
		text, err := marshalJSON(e, "")
		if err == nil {
			err = json.Compact(&out, []byte(text))
		}
		if err != nil {
			return err
		}
		out.WriteByte('\n')
	}
	_, err := out.WriteTo(l.env.Stdout)
	return err
}

func eventDetails(e *shinglev1.Event) string {
	var parts []string
	add := func(prefix, text string) {
		if text != "" {
			parts = append(parts, prefix+text)
		}
	}
	if other := e.GetCounterpart(); other != "" && e.GetAction() == shinglev1.Event_MOVED_OUT {
		add("to ", short(parent(other)))
	} else if other != "" {
		add("from ", short(parent(other)))
	}
	add("version ", number(e.GetSiteVersion()))
	add("", strings.Join(e.GetChangedFields(), ","))
	add("", word(e.GetProblem()))
	add("", e.GetDetail())
	return strings.Join(parts, "; ")
}
