package admin

import (
	"context"
	"net/http"
	"slices"
	"time"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/admin/apierr"
	"github.com/shingle-proxy/shingle/internal/admin/auth"
	"github.com/shingle-proxy/shingle/internal/admin/limit"
	"github.com/shingle-proxy/shingle/internal/admin/request"
	"github.com/shingle-proxy/shingle/internal/admin/work"
	"github.com/shingle-proxy/shingle/store"
)

// A call is one request, from its arrival. Once its token has been confirmed, it has four
// parts with a job each.
type call struct {
	*server
	ctx    context.Context
	method string // as "/package.Service/Method"

	arrived  time.Time
	ticket   *limit.Ticket  // its place under the limits
	refused  *apierr.Error  // set if it was turned away before it was decoded
	signedIn time.Time      // when the store last confirmed the token
	reading  *store.Reading // the snapshot on which it did so, from which a write goes on

	caller  auth.Caller      // who is calling, and what they may do
	check   *request.Checker // what is wrong with the request
	work    *work.Unit       // its transactions
	present *presenter       // records, as this caller may see them
}

// callKey is the key of the one value that the API puts in a context.
type callKey struct{}

// callOf returns the call that [server.arrive] made.
func callOf(ctx context.Context) *call { return ctx.Value(callKey{}).(*call) }

// arrive makes a call of each request, on its headers alone, so that one which cannot be parsed
// counts against the limits too. It leaves it to next to report a refusal.
func (s *server) arrive(next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		c := &call{server: s, arrived: time.Now()}
		c.ticket, c.refused = s.limiter.Issue(r)
		defer c.ticket.Release()
		next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), callKey{}, c)))
	}
}

// begin gives a call whose caller is known its other parts.
func (c *call) begin() {
	c.check = request.NewChecker(c.caller)
	c.present = &presenter{config: &c.Config, caller: c.caller}
	c.work = &work.Unit{
		Context: c.ctx, Store: c.Store, Caller: c.caller, Check: c.check, Ticket: c.ticket, Reserve: c.reserve,
		Quota: c.Quota, Now: c.Now, Reading: c.reading, Revokes: c.revokes(),
		MayUseReserve: c.caller.IsOperator() || !c.caller.Confined() && slices.Contains(remedies, c.method),
	}
}

// fork returns a call by the same caller, with nothing wrong so far.
func (c *call) fork() *call {
	f := &call{server: c.server, ctx: c.ctx, method: c.method, ticket: c.ticket, caller: c.caller}
	f.begin()
	return f
}

// remedies are the methods by which the platform stops a tenant.
var remedies = []string{
	shinglev1.TenantService_UpdateTenant_FullMethodName,
	shinglev1.TenantService_DeleteTenant_FullMethodName,
}

// revokes reports whether the call is a revocation, which nothing but etcd may hold up.
func (c *call) revokes() bool { return c.method == shinglev1.TokenService_DeleteToken_FullMethodName }
