package issuing

import (
	"cmp"
	"sync/atomic"
	"time"

	"github.com/mholt/acmez/v3/acme"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/acme/acmeclient"
	"github.com/shingle-proxy/shingle/internal/acme/schedule"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/ownership/dnscheck"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/issuingdb"
)

// outageShown is how long after a request found a CA away that is still said of it.
const outageShown = 2 * time.Minute

// ACME is the operator's choice of CAs, whose terms they have agreed to.
type ACME struct {
	// CAs are in the order in which they are tried. There are from one to [schedule.MaxCAs],
	// and no two have the same directory.
	CAs []CA
}

// A CA is one of them.
type CA struct {
	acmeclient.Config
	Limits schedule.Limits
	// PreferredChain is [ShortestChain], the common name of a root, or empty for the CA's choice.
	PreferredChain string
}

// Rules returns those that hold with the fleet's records, or nil if a is.
func (a *ACME) Rules(fleet model.Issuing) *schedule.Rules {
	if a == nil {
		return nil
	}
	r := &schedule.Rules{Issuing: fleet}
	for _, ca := range a.CAs {
		r.CAs = append(r.CAs, schedule.CA{Directory: ca.Directory, Limits: ca.Limits})
	}
	return r
}

// SharedBuckets reads the allowances that all of an account's orders share.
func SharedBuckets(tx *store.Tx, a *model.Account) (buckets schedule.Buckets, err error) {
	err = issuingdb.EditAllowances(tx, schedule.SharedBuckets(a), func(b []*model.Allowance) { buckets = b })
	return buckets, err
}

// An authority is a scheduler's dealings with one CA.
type authority struct {
	CA
	index  int // in [ACME.CAs]
	client *acmeclient.Client

	account        atomic.Pointer[accountState]
	held           atomic.Int64 // until when the CA has told everyone to wait, in Unix milliseconds
	renewalInfoGap atomic.Int64 // the time.Duration between looks at the CA's renewal information

	// These belong to the goroutine of Run.
	outage      *shinglev1.Problem
	outageUntil time.Time
}

// An accountState says whether this process can place orders with a CA. It is never changed.
type accountState struct {
	// directory is nil until it has been read, and found to suit.
	directory *acme.Directory
	// problem is why there is no directory, or no account.
	problem *shinglev1.Problem
}

func newAuthority(index int, c CA) *authority {
	ca := &authority{CA: c, index: index, client: acmeclient.New(c.Config)}
	ca.account.Store(new(accountState))
	ca.renewalInfoGap.Store(int64(defaultRenewalInfoGap))
	return ca
}

func (ca *authority) access(rules *schedule.Rules) schedule.Access {
	switch state := ca.account.Load(); {
	case state.problem != nil:
		return schedule.Unusable
	case state.directory == nil || rules.Current(ca.Directory).GetUrl() == "":
		return schedule.Starting
	}
	return schedule.Ready
}

// trouble returns what this process has found to keep orders from the CA, or nil.
func (ca *authority) trouble(now time.Time) *shinglev1.Problem {
	if now.After(ca.outageUntil) {
		ca.outage = nil
	}
	return cmp.Or(ca.account.Load().problem, ca.outage)
}

// inCAA returns what a CAA record must allow for an account to order, as far as that is known yet.
func (ca *authority) inCAA(account *model.Account) dnscheck.CA {
	known := dnscheck.CA{Account: account.GetUrl()}
	if directory := ca.account.Load().directory; directory != nil {
		known.Identities = directory.Meta.CAAIdentities
	}
	return known
}

// InCAA returns the CAs of which a name's CAA records must allow one.
func (s *Scheduler) InCAA() (cas []dnscheck.CA) {
	for _, ca := range s.cas {
		cas = append(cas, ca.inCAA(s.rules.Load().Current(ca.Directory)))
	}
	return cas
}
