package admin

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
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/quota"
	"github.com/shingle-proxy/shingle/store"
)

var waitPaths = []string{
	shinglev1.ChangeService_WaitForChange_FullMethodName, "/v1/changes:wait",
	shinglev1.ChangeService_GetChangeStatus_FullMethodName, "/v1/changes:status",
}

// A ticket is a request's place under a limiter's limits. It is given out on the headers
// alone, so that a request which cannot be parsed counts too.
type ticket struct {
	*limiter
	arrived    time.Time
	secretHash [sha256.Size]byte
	revokes    bool
	stranger   party    // who the caller is without a good token
	refusal    *failure // set if the request was not admitted or taken in

	// Who the store last said that the caller is, and when.
	caller   *model.Token
	reading  *store.Reading
	signedIn time.Time

	room chan struct{} // the semaphore in which it has a place, if any

	// The limiter's mutex guards these, as a gRPC handler can outlive its request.
	load
	held    bool // it is counted in load
	excused bool // the store could not say whether the token is good
}

type ticketKey struct{}

func ticketOf(ctx context.Context) *ticket { return ctx.Value(ticketKey{}).(*ticket) }

// admit gives each request a ticket, and leaves it to next to report a refusal.
func (l *limiter) admit(next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		t := l.issue(r)
		defer t.release()
		next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), ticketKey{}, t)))
	}
}

func (l *limiter) issue(r *http.Request) *ticket {
	secret, _ := bearerIn(r.Header.Values("Authorization"))
	t := &ticket{limiter: l, arrived: time.Now(), secretHash: sha256.Sum256([]byte(secret)), stranger: party{name: source(r.RemoteAddr)}}
	t.waits, t.follows = slices.Contains(waitPaths, r.URL.Path), follows(r)
	t.revokes = r.URL.Path == shinglev1.TokenService_DeleteToken_FullMethodName || r.Method == http.MethodDelete && strings.HasPrefix(r.URL.Path, "/v1/tokens/")
	l.mu.Lock()
	defer l.mu.Unlock()
	if t.party = l.parties.Get(t.secretHash); t.class == strangers {
		t.party = t.stranger
	}
	t.refusal = t.hold()
	return t
}

// hold counts t in its load, unless that is over a limit. It is called with mu held.
func (t *ticket) hold() *failure {
	refusal := t.enter(t.load)
	if refusal != nil && t.revokes && t.class == tenantTokens {
		spare := load{party: party{revokers, t.name, binary.BigEndian.Uint64(t.secretHash[:])}}
		if t.enter(spare) == nil {
			t.load, refusal = spare, nil
		}
	}
	t.held = refusal == nil
	return refusal
}

// source returns the address of a peer, or for IPv6, its network.
func source(remote string) string {
	peer, _ := netip.ParseAddrPort(remote)
	addr := peer.Addr().Unmap()
	if addr.Is6() {
		return netip.PrefixFrom(addr, 64).Masked().String()
	}
	return addr.String()
}

func (t *ticket) release() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.held {
		t.exit(t.load)
		if t.class == strangers && !t.excused {
			t.chargeFailure(t.party)
		}
	}
	if t.room != nil {
		<-t.room
	}
	t.held = false
}

// awaitRoom waits until a tenant may have one more large request under way.
func (t *ticket) awaitRoom(ctx context.Context) error {
	if t.class != tenantTokens {
		return nil
	}
	t.mu.Lock()
	room := t.allowance(t.party).large
	t.mu.Unlock()
	select {
	case room <- struct{}{}:
		t.room = room
		return nil
	case <-ctx.Done():
		return context.Canceled
	}
}

// accept notes that the token is good, and moves a stranger under its own party's limits.
func (t *ticket) accept(caller party) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.parties.Put(t.secretHash, caller)
	if !t.held || t.party == caller || t.class == revokers {
		return nil
	}
	t.exit(t.load)
	t.party = caller
	if refusal := t.hold(); refusal != nil {
		return refusal
	}
	return nil
}

// reject notes that the token was not found to be good. If bad, the store said so.
func (t *ticket) reject(bad bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.excused = !bad
	if bad && t.class != strangers {
		t.parties.Put(t.secretHash, party{}) // or a revoked token could use up its tenant's calls
	}
}

// learn notes the quota of the caller's tenant.
func (t *ticket) learn(q *shinglev1.Quota) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.class == tenantTokens {
		t.allowance(t.party).quota = q
	}
}

// chargeBytes counts a request or reply of some size against a tenant's rate of calls.
func (t *ticket) chargeBytes(size int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.class == tenantTokens && size >= bytesPerCall {
		a := t.allowance(t.party)
		a.calls = quota.Rate{Amount: a.quota.GetCallsPerMinute(), Period: time.Minute}.Charge(a.calls, t.now(), size/bytesPerCall)
	}
}

// holdWrites notes that the store has no room for the tenant's writes for a while.
func (t *ticket) holdWrites(o overrun) {
	t.mu.Lock()
	defer t.mu.Unlock()
	a := t.allowance(t.party)
	a.overrun, a.checked = o, t.now()
}

// refuseWrite returns the refusal that the store has just given the tenant, or nil.
func (t *ticket) refuseWrite() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if a, now := t.tenants.Get(t.party), t.now(); a != nil && now.Before(a.overrun.until) && now.Sub(a.checked) < recheck {
		return a.overrun.refusal(t.name, now)
	}
	return nil
}

func partyOf(t *model.Token) party {
	if confined(t) {
		return party{tenantTokens, formatTenant(t.GetTenant()), t.GetTenantUid()}
	}
	return party{class: platformTokens}
}

// confined reports whether a token is held to its own tenant, as one with a role from a later release is.
func confined(t *model.Token) bool {
	return t.GetRole() != shinglev1.Token_OPERATOR && t.GetRole() != shinglev1.Token_PROVISIONER
}
