package flood

import (
	"context"
	"encoding/gob"
	"encoding/json"
	"math"
	"net"
	"net/http"
	"net/netip"
	"sync"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/testkit/harness"
	"github.com/shingle-proxy/shingle/loadtest/rig"
)

const (
	// What it tries each second is well over each of the default rates.
	siteEditRate   = 10
	domainEditRate = 40
	// More reads would use up the rate of calls, and so spare the rates of writes.
	readRate = 5
	slowRate = 250

	// streamsPerLine is how many slow requests a visitor sends on one connection.
	streamsPerLine = 100
	// eventStreams is one more than a tenant may have.
	eventStreams = 11
)

// An assault is the hostile tenant's callers, visitors and origin. They would have machines of their
// own, so they run as a process apart from the one that measures.
type assault struct {
	API, HTTPS netip.AddrPort
	Report     netip.AddrPort // where it tells its tally
	Token      string
	Origin     slowOrigin
	CrawlRate  float64
	Sites      []siteShape
	Names      []string

	api   *harness.API
	mu    sync.Mutex
	tally assaultTally
}

type assaultTally struct {
	Writes       int64          `json:"writes"`        // that were accepted
	Refusals     map[string]int `json:"refused_calls"` // by the limit, or else the code
	SlowRequests int64          `json:"slow_requests"`
}

func init() { gob.Register(new(assault)) }

func (a *assault) Serve(ctx context.Context) (err error) {
	a.tally.Refusals = make(map[string]int)
	if a.api, err = harness.DialAPI(a.API, a.Token); err != nil {
		return err
	}
	if err := a.Origin.start(); err != nil {
		return err
	}
	l, err := net.Listen("tcp", a.Report.String())
	if err != nil {
		return err
	}
	go func() { _ = http.Serve(l, http.HandlerFunc(a.tellTally)) }() // if it fails, so does fetchTally
	for _, activity := range []func(context.Context){
		paced(siteEditRate, a.editSite), paced(domainEditRate, a.editDomain), paced(readRate, a.read), paced(a.CrawlRate, a.crawl),
		a.watchEvents, a.holdRequests,
	} {
		go activity(ctx)
	}
	return nil
}

func (a *assault) tellTally(w http.ResponseWriter, _ *http.Request) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.tally.SlowRequests = a.Origin.held.Load()
	_ = json.NewEncoder(w).Encode(a.tally) // the reader notices
}

// fetchTally asks the process that serves a.
func (a *assault) fetchTally(ctx context.Context) (tally assaultTally, err error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+a.Report.String(), nil)
	if err != nil {
		return tally, err
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return tally, err
	}
	defer resp.Body.Close()
	err = json.NewDecoder(resp.Body).Decode(&tally)
	return tally, err
}

func (a *assault) domain(turn int) rig.Domain { return rig.Domain{Name: a.Names[turn%len(a.Names)]} }

func paced(rate float64, do func(context.Context, int)) func(context.Context) {
	return func(ctx context.Context) { rig.Pace(ctx, 0, math.MaxInt, rate, func(i int) { do(ctx, i) }) }
}

// editSite gives a site all new clusters, and waits for that.
func (a *assault) editSite(ctx context.Context, i int) {
	written, err := a.api.UpdateSite(ctx, &shinglev1.UpdateSiteRequest{Site: a.Sites[i%len(a.Sites)].site(a.Origin.Addr, i+1)})
	a.noteWrite(err)
	if err == nil {
		a.noteRefusal(a.api.Wait(ctx, written))
	}
}

func (a *assault) editDomain(ctx context.Context, i int) { a.noteWrite(a.repoint(ctx, i)) }

// repoint gives the domain whose turn it is the next site.
func (a *assault) repoint(ctx context.Context, turn int) error {
	i, round := turn%len(a.Names), turn/len(a.Names)
	domain := &shinglev1.Domain{Name: hostileDomainName(a.domain(i)), Site: a.Sites[(i+round+1)%len(a.Sites)].name()}
	_, err := a.api.UpdateDomain(ctx, &shinglev1.UpdateDomainRequest{Domain: domain})
	return err
}

func (a *assault) read(ctx context.Context, _ int) {
	_, err := a.api.ListDomains(ctx, &shinglev1.ListDomainsRequest{Parent: hostileName, PageSize: 10})
	a.noteRefusal(err)
}

// crawl loads a name. What its visitor gets does not matter.
func (a *assault) crawl(ctx context.Context, i int) {
	_, _ = rig.Visit(ctx, a.HTTPS, a.domain(i))
}

func (a *assault) watchEvents(ctx context.Context) {
	ctx = metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+a.Token)
	var streams sync.WaitGroup
	defer streams.Wait()
	for range eventStreams {
		streams.Go(func() {
			stream, err := shinglev1.NewEventServiceClient(a.api).WatchEvents(ctx, &shinglev1.WatchEventsRequest{Parent: hostileName})
			for err == nil {
				_, err = stream.Recv()
			}
			a.noteRefusal(err)
		})
	}
}

// holdRequests has one visitor after another send requests that the origin never answers.
func (a *assault) holdRequests(ctx context.Context) {
	var requests sync.WaitGroup
	defer requests.Wait()
	for visitor := 0; ctx.Err() == nil; visitor++ {
		line, err := rig.OpenLine(ctx, a.HTTPS, a.domain(visitor))
		if err == nil {
			context.AfterFunc(ctx, func() { line.Close() })
		}
		rig.Pace(ctx, 0, streamsPerLine, slowRate, func(int) {
			if err == nil {
				requests.Go(func() { hold(ctx, line) })
			}
		})
	}
}

// hold returns once its request has been refused, or ctx ends.
func hold(ctx context.Context, line *rig.Line) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://"+line.Name+slowPath, nil)
	if err != nil {
		return
	}
	resp, err := line.RoundTrip(req)
	if err == nil {
		resp.Body.Close()
	}
}

func (a *assault) noteWrite(err error) {
	a.noteRefusal(err)
	if err == nil {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.tally.Writes++
	}
}

func (a *assault) noteRefusal(err error) {
	if err == nil {
		return
	}
	cause := status.Code(err).String()
	for _, detail := range status.Convert(err).Details() {
		if failure, ok := detail.(*errdetails.QuotaFailure); ok {
			cause = failure.GetViolations()[0].GetQuotaId()
		}
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.tally.Refusals[cause]++
}
