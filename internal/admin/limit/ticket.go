package limit

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"time"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/admin/apierr"
	"github.com/shingle-proxy/shingle/internal/admin/auth"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/quota"
)

var waitPaths = []string{
	shinglev1.ChangeService_WaitForChange_FullMethodName, "/v1/changes:wait",
	shinglev1.ChangeService_GetChangeStatus_FullMethodName, "/v1/changes:status",
}

// A Ticket is a request's place under a limiter's limits. It is given out on the headers
// alone, so that a request which cannot be parsed counts too.
type Ticket struct {
	*Limiter
	secretHash [sha256.Size]byte
	revokes    bool
	stranger   group // who the caller is without a good token

	room chan struct{} // the semaphore in which it has a place, if any

	// The limiter's mutex guards these, as a gRPC handler can outlive its request.
	load
	held    bool // it is counted in load
	excused bool // the store could not say whether the token is good
}

// Issue returns the ticket of a request, and why the request is over a limit, if it is.
func (l *Limiter) Issue(r *http.Request) (*Ticket, *apierr.Error) {
	secret, _ := auth.BearerIn(r.Header.Values("Authorization"))
	t := &Ticket{Limiter: l, secretHash: sha256.Sum256([]byte(secret)), stranger: group{name: Source(r.RemoteAddr)}}
	t.waits, t.follows = slices.Contains(waitPaths, r.URL.Path), Follows(r)
	t.revokes = r.URL.Path == shinglev1.TokenService_DeleteToken_FullMethodName || r.Method == http.MethodDelete && strings.HasPrefix(r.URL.Path, "/v1/tokens/")
	l.mu.Lock()
	defer l.mu.Unlock()
	t.group = l.groups.Get(t.secretHash)
	if t.class == strangers {
		t.group = t.stranger
	}
	return t, t.hold()
}

// hold counts t in its load, unless that is over a limit. It is called with mu held.
func (t *Ticket) hold() *apierr.Error {
	refusal := t.enter(t.load)
	if refusal != nil && t.revokes && t.class == tenantTokens {
		spare := load{group: group{revokers, t.name, binary.BigEndian.Uint64(t.secretHash[:])}}
		if t.enter(spare) == nil {
			t.load, refusal = spare, nil
		}
	}
	t.held = refusal == nil
	return refusal
}

// Source returns the address of a peer, or for IPv6, its network.
func Source(remote string) string {
	peer, _ := netip.ParseAddrPort(remote)
	addr := peer.Addr().Unmap()
	if addr.Is6() {
		return netip.PrefixFrom(addr, 64).Masked().String()
	}
	return addr.String()
}

// Release ends the request.
func (t *Ticket) Release() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.held {
		t.exit(t.load)
		if t.class == strangers && !t.excused {
			t.chargeFailure(t.group)
		}
	}
	if t.room != nil {
		<-t.room
	}
	t.held = false
}

// AwaitRoom waits until a tenant may have one more request of some weight under way.
func (t *Ticket) AwaitRoom(ctx context.Context, weight int) error {
	if t.class != tenantTokens || weight <= smallRequest {
		return nil
	}
	t.mu.Lock()
	room := t.stateOf(t.group).large
	t.mu.Unlock()
	select {
	case room <- struct{}{}:
		t.room = room
		return nil
	case <-ctx.Done():
		return context.Canceled
	}
}

// Accept notes that the token is good, and moves a stranger under its own group's limits.
func (t *Ticket) Accept(token auth.Caller) error {
	caller := groupOf(token)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.groups.Put(t.secretHash, caller)
	if !t.held || t.group == caller || t.class == revokers {
		return nil
	}
	t.exit(t.load)
	t.group = caller
	if refusal := t.hold(); refusal != nil {
		return refusal
	}
	return nil
}

// Reject notes that the token was not found to be good. If bad, the store said so.
func (t *Ticket) Reject(bad bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.excused = !bad
	if bad && t.class != strangers {
		t.groups.Put(t.secretHash, group{}) // or a revoked token could use up its tenant's calls
	}
}

// LearnQuota notes the quota of the caller's tenant.
func (t *Ticket) LearnQuota(q *shinglev1.Quota) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.class == tenantTokens {
		t.stateOf(t.group).quota = q
	}
}

// ChargeBytes counts a request, a reply or a read of etcd of some size against a tenant's rate of calls.
func (t *Ticket) ChargeBytes(size int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.class == tenantTokens && size >= bytesPerCall {
		a := t.stateOf(t.group)
		a.calls = quota.Rate{Amount: a.quota.GetCallsPerMinute(), Period: time.Minute}.Charge(a.calls, t.now(), size/bytesPerCall)
	}
}

// HoldWrites notes that a transaction has found the tenant over one of its write rates, so that
// [Ticket.RefuseWrite] can refuse its next writes without asking etcd.
func (t *Ticket) HoldWrites(o Overrun) {
	t.mu.Lock()
	defer t.mu.Unlock()
	a := t.stateOf(t.group)
	a.overrun, a.checked = o, t.now()
}

// RefuseWrite fails if [Ticket.HoldWrites] has lately found the tenant over a write rate, and
// that rate has not recovered. It does not ask etcd.
func (t *Ticket) RefuseWrite() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if a, now := t.tenants.Get(t.group), t.now(); a != nil && now.Before(a.overrun.Until) && now.Sub(a.checked) < recheck {
		return a.overrun.Refusal(t.name, now)
	}
	return nil
}

func groupOf(t auth.Caller) group {
	if t.Confined() {
		return group{tenantTokens, model.TenantName(t.GetTenant()), t.GetTenantUid()}
	}
	return group{class: platformTokens}
}

// Follows reports whether r asks for a stream of events.
func Follows(r *http.Request) bool {
	return r.URL.Path == shinglev1.EventService_WatchEvents_FullMethodName || strings.HasSuffix(r.URL.Path, "/events:watch")
}
