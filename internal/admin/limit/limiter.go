// Package limit bounds what each caller may ask of one server, and of etcd.
package limit

import (
	"crypto/sha256"
	"sync"
	"time"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/admin/apierr"
	"github.com/shingle-proxy/shingle/internal/model/quota"
	"github.com/shingle-proxy/shingle/internal/util/recent"
)

const (
	// remembered is how many tokens, tenants and addresses a limiter keeps at least.
	remembered = 50_000

	// Calls a minute that show no good token.
	failuresPerAddress = 1_200
	failuresInAll      = 12_000

	// spareRevocations is how many calls a minute each token has for revoking once its tenant is
	// over a limit, so that whoever has stolen one token cannot keep the others from revoking it.
	spareRevocations = 10

	// recheck is how long the store's refusal of a tenant's writes stands, as the limit may be raised.
	recheck = time.Second

	// A request that weighs more than smallRequest can take many times that once it is decoded.
	// So a tenant has only largeAtOnce of them under way, and its others wait.
	smallRequest = 16 << 10
	largeAtOnce  = 2
)

// A class is a kind of caller.
type class int

const (
	strangers class = iota // whose token has not been seen to be good
	tenantTokens
	platformTokens
	revokers // each a single token of a tenant, on its spare revocations
)

// A group is those callers that share their limits. With only its class, it stands for
// all the groups of that class.
type group struct {
	class class
	name  string // a tenant's, or a stranger's address
	uid   uint64 // of the tenant, or for a revoker, from the hash of its secret
}

// A load names one count of calls in progress: a group's waits, its event streams (follows), or
// its other calls.
type load struct {
	group
	waits, follows bool
}

// most returns the limit on l.
func (l load) most() int32 {
	switch {
	case l.follows && l.class != strangers && l.name == "":
		return 500
	case l.follows && l.class != strangers:
		return 10
	case l.class == platformTokens:
		return 10_000
	case l.name == "":
		return 4_000
	case l.class == strangers:
		return 500
	case l.class == revokers:
		return 2 // as a client may have its reply before the call has left
	}
	return 100
}

// andAll returns l, and if its group is one of several, the load of them all.
func (l load) andAll() []load {
	if l.name == "" {
		return []load{l}
	}
	return []load{l, {group{class: l.class}, l.waits, l.follows}}
}

// A Limiter holds the limits that one process keeps by itself. It asks the store nothing,
// so what it refuses costs etcd nothing. It is safe for concurrent use.
type Limiter struct {
	now      func() time.Time
	defaults *shinglev1.Quota

	mu sync.Mutex
	// groups says whose limits a secret is under, by its hash. That lets nobody in:
	// each call's token is still looked up.
	groups  recent.Map[[sha256.Size]byte, group]
	tenants recent.Map[group, *tenantState]
	paces   recent.Map[group, quota.Pace] // of strangers and revokers
	loads   map[load]int32
}

// A tenantState is what a limiter knows of a tenant.
type tenantState struct {
	quota *shinglev1.Quota // as last read
	calls quota.Pace
	large chan struct{} // a semaphore
	// What kept the tenant from writing when the store was asked, at checked.
	overrun Overrun
	checked time.Time
}

// New returns a limiter. defaults is the quota of a tenant until that has been read.
func New(now func() time.Time, defaults *shinglev1.Quota) *Limiter {
	l := &Limiter{now: now, defaults: defaults, loads: make(map[load]int32)}
	l.groups.Limit, l.tenants.Limit, l.paces.Limit = remembered, remembered, remembered
	return l
}

// The rest is called with mu held.

func (l *Limiter) stateOf(p group) *tenantState {
	a := l.tenants.Get(p)
	if a == nil {
		a = &tenantState{quota: l.defaults, large: make(chan struct{}, largeAtOnce)}
	}
	l.tenants.Put(p, a)
	return a
}

// enter adds a call to own, unless that is over a limit.
func (l *Limiter) enter(own load) *apierr.Error {
	for _, each := range own.andAll() {
		switch {
		case l.loads[each] < each.most():
		case each.follows:
			return apierr.TooFast(each.name, "concurrent_streams", each.most(), apierr.BusyRetry, "this server has %d event streams like this one open, which is the limit")
		case each.waits:
			return apierr.TooFast(each.name, "concurrent_waits", each.most(), apierr.BusyRetry, "this server has %d waits like this one in progress, which is the limit")
		default:
			return apierr.TooFast(each.name, "concurrent_calls", each.most(), apierr.BusyRetry, "this server has %d calls like this one in progress, which is the limit")
		}
	}
	if refusal := l.pace(own.group); refusal != nil {
		return refusal
	}
	for _, each := range own.andAll() {
		l.loads[each]++
	}
	return nil
}

func (l *Limiter) exit(own load) {
	for _, each := range own.andAll() {
		l.loads[each]--
		if l.loads[each] == 0 {
			delete(l.loads, each)
		}
	}
}

// pace charges a tenant for a call. A stranger pays only once it has failed.
func (l *Limiter) pace(p group) *apierr.Error {
	switch p.class {
	case tenantTokens:
		a := l.stateOf(p)
		next, wait := a.calls.Take(l.now(), a.quota.GetCallsPerMinute())
		a.calls = next
		if wait > 0 {
			return apierr.TooFast(p.name, "calls_per_minute", a.quota.GetCallsPerMinute(), wait, "this tenant is over its limit on calls, of %d a minute")
		}
	case strangers:
		for each, limit := range failureLimits(p) {
			if _, wait := l.paces.Get(each).Take(l.now(), limit); wait > 0 {
				return apierr.TooFast(each.name, "failures_per_minute", limit, wait, "over %d calls a minute have had no good token, so one that this server has not seen must wait")
			}
		}
	case revokers:
		next, wait := l.paces.Get(p).Take(l.now(), spareRevocations)
		l.paces.Put(p, next)
		if wait > 0 {
			return apierr.TooFast(p.name, "calls_per_minute", spareRevocations, wait, "this token has made its %d spare revocations of a minute")
		}
	case platformTokens:
	}
	return nil
}

func (l *Limiter) chargeFailure(p group) {
	for each, limit := range failureLimits(p) {
		next, _ := l.paces.Get(each).Take(l.now(), limit)
		l.paces.Put(each, next)
	}
}

func failureLimits(p group) map[group]int32 {
	return map[group]int32{p: failuresPerAddress, {class: strangers}: failuresInAll}
}
