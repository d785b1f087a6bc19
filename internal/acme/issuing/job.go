package issuing

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/mholt/acmez/v3/acme"
	"google.golang.org/protobuf/proto"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/acme/acmeclient"
	"github.com/shingle-proxy/shingle/internal/acme/schedule"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/domaindb"
	"github.com/shingle-proxy/shingle/store/issuingdb"
	"github.com/shingle-proxy/shingle/store/tenantdb"
)

// The ways in which a job ends without a certificate or a failure.
var (
	errLater   = errors.New("the order says when to go on")
	errCrowded = errors.New("the planner is behind on allowances or accounts")
	errLost    = errors.New("the domain or its order has changed")
)

// A job takes one domain as far towards its certificate as it can go at one CA without a long wait.
type job struct {
	s    *Scheduler
	name hostname.Name
	// These two are unset in a job that only discards an order.
	plan schedule.Job
	ca   *authority

	// As they were last read or written. Every write first checks that they still are so.
	domain *model.Domain
	order  *model.Order
	stored bool // the order is
	// delegate is that of the domain's tenant when the job began.
	delegate uint64

	account *model.Account
	signer  acme.Account
	reached bool // the CA has answered
}

func (s *Scheduler) newJob(name string) *job {
	parsed, _ := hostname.Parse(name) // it has been stored
	return &job{s: s, name: parsed}
}

// work does a job, and records any failure.
func (s *Scheduler) work(ctx context.Context, planned schedule.Job) report {
	j := s.newJob(planned.Name)
	j.plan, j.ca = planned, s.cas[planned.CA]
	err := j.run(ctx)
	if refusal := j.accountRefusal(ctx, err); refusal != nil {
		err = j.changeAccount(ctx, refusal)
	}

	r := report{job: planned}
	refusal, refused := errors.AsType[*acmeclient.Error](err)
	back, setBack := errors.AsType[*schedule.Failure](err)
	if refused && !setBack {
		back, setBack = failureOf(refusal, planned.Name), true
	}
	if setBack {
		s.metrics.count(ctx, j.ca, back.Problem.GetCode())
		if refused {
			err = refusal
		}
		if j.reached || refused {
			s.Log.Warn("cannot get a certificate; will retry", "hostname", planned.Name, "directory", j.ca.Directory, "error", err)
		}
		if back.Problem.GetCode() == shinglev1.Problem_CA_UNREACHABLE {
			r.outage = back.Problem
		}
		if err = j.recordFailure(ctx, back); err == nil {
			err = errLater
		}
	}
	if errors.Is(err, errLost) {
		err = errors.Join(j.discard(ctx), err)
	}
	r.result = schedule.Result{
		Unfinished: err != nil, Crowded: errors.Is(err, errCrowded), Contested: errors.Is(err, errLost), Reached: j.reached && r.outage == nil,
	}
	if errors.Is(err, errLater) {
		r.result.Changed = j.changedNeed()
	}
	switch {
	case err == nil, errors.Is(err, errLater), errors.Is(err, errCrowded), errors.Is(err, errLost):
		r.result.Outage = r.outage != nil || setBack && back.Scope.Wide() && back.RetryAfter.IsZero()
	case ctx.Err() == nil:
		s.Log.Warn("cannot work on a certificate; will retry", "hostname", planned.Name, "error", err)
		r.result.Trouble = true
	}
	return r
}

// changedNeed returns what the domain needs now, if that is not what the job was planned for.
func (j *job) changedNeed() *schedule.Need {
	now := time.Now()
	if need, at, _ := j.s.rules.Load().Plan(now, j.domain, j.order); !at.After(now) && need != j.plan.Need {
		return &need
	}
	return nil
}

func (j *job) run(ctx context.Context) error {
	// The planner knows only the shard's copy, which may be behind.
	if err := j.s.Store.View(ctx, j.begin); err != nil {
		return err
	}
	rules, now := j.s.rules.Load(), time.Now()
	need, at, wanted := rules.Plan(now, j.domain, j.order)
	if j.domain == nil || !wanted {
		return j.discard(ctx)
	}
	if at.After(now) || need != j.plan.Need {
		return errLater
	}

	// An attempt stays with its account, unless that is of another CA or has gone.
	j.account = rules.Account(j.order.GetAttempt().GetAccount())
	usable := j.account.GetDirectory() == j.ca.Directory && j.account.GetRefusal() == ""
	if !usable {
		j.account = rules.Current(j.ca.Directory)
	}
	if j.account.GetUrl() == "" {
		return errCrowded
	}
	key, err := j.s.Store.Keyring().AccountKey(j.account)
	if err != nil {
		return err
	}
	j.signer = acme.Account{Location: j.account.GetUrl(), Orders: j.account.GetOrdersUrl(), PrivateKey: key}

	var order acmeclient.Order
	switch {
	case need.Lane != schedule.Resume:
		order, err = j.place(ctx)
	case usable:
		order, err = j.resume(ctx)
	default:
		err = j.startOver(ctx, schedule.Abandoned, false)
	}
	if err != nil {
		return err
	}
	return j.pursue(ctx, order)
}

// begin is the job's first read.
func (j *job) begin(tx *store.Tx) error {
	if err := j.read(tx); err != nil || j.domain == nil {
		return err
	}
	tenant, err := tenantdb.Get(tx, j.domain.GetTenant())
	j.delegate = tenant.Delegate()
	return err
}

// read sets the domain, which is nil if it needs no certificate of its own, and its order.
func (j *job) read(tx *store.Tx) (err error) {
	j.domain, err = unlent(tx, j.name)
	if err != nil {
		return err
	}
	j.order, err = issuingdb.Order(tx, j.name.String())
	j.stored = j.order != nil
	if !j.order.For(j.domain) {
		j.order = model.NewOrder(j.domain)
	}
	return err
}

// write calls edit with the domain and its order, and stores the order, or deletes it if it
// is then for a certificate that has gone. It fails with errLost if the certificate or the
// order has changed, as by another shard's turn: the transaction compares both revisions.
func (j *job) write(ctx context.Context, edit func(*store.Tx, *job) error) error {
	var next job
	err := j.s.Store.Update(ctx, func(tx *store.Tx) error {
		next = *j
		if err := next.read(tx); err != nil {
			return err
		}
		if next.domain == nil || !proto.Equal(next.order, j.order) {
			return errLost
		}
		if _, managed := schedule.RenewTime(next.domain); !managed {
			return errLost
		}
		if err := edit(tx, &next); err != nil {
			return err
		}
		next.stored = next.order.For(next.domain)
		if !next.stored {
			issuingdb.DeleteOrder(tx, j.name.String())
			return nil
		}
		return issuingdb.PutOrder(tx, next.order)
	})
	if err != nil {
		return err
	}
	before := *j
	*j = next
	if !j.stored || j.order.GetAttempt().GetKeyAuthorization() == "" {
		before.clear(ctx)
	}
	return nil
}

// amend is write for a change to the order alone.
func (j *job) amend(ctx context.Context, edit func(*model.Order)) error {
	return j.write(ctx, func(_ *store.Tx, j *job) error { edit(j.order); return nil })
}

// writeWithLimits is write for a change to the order and to the allowances that it draws on, of
// which the planner is told. The problem that edit returns becomes the domain's.
func (j *job) writeWithLimits(ctx context.Context, edit func(*store.Tx, *job, schedule.Buckets) (*shinglev1.Problem, error)) error {
	var buckets schedule.Buckets
	err := j.write(ctx, func(tx *store.Tx, j *job) error {
		var problem *shinglev1.Problem
		var refusal error
		err := issuingdb.EditAllowances(tx, schedule.BucketsOf(j.account, j.domain), func(b []*model.Allowance) {
			buckets = b
			problem, refusal = edit(tx, j, b)
		})
		if err = errors.Join(err, refusal); err != nil || problem == nil {
			return err
		}
		return domaindb.SetIssuerProblem(tx, j.domain, problem)
	})
	if err == nil {
		j.s.reports <- report{job: j.plan, buckets: buckets}
	}
	return err
}

// discard deletes the order under the job's name, with the problem and the answer that go
// with it, if its domain has no use for it.
func (j *job) discard(ctx context.Context) error {
	if !j.stored && j.order != nil {
		return nil
	}
	useless := false
	err := j.s.Store.Update(ctx, func(tx *store.Tx) error {
		d, err := unlent(tx, j.name)
		if err != nil {
			return err
		}
		o, err := issuingdb.Order(tx, j.name.String())
		useless = !o.For(d) || !j.s.rules.Load().Wants(time.Now(), d, o)
		if o == nil || !useless {
			return err
		}
		issuingdb.DeleteOrder(tx, j.name.String())
		d, err = domaindb.Serving(tx, j.name)
		if d == nil {
			return err
		}
		return domaindb.SetIssuerProblem(tx, d, nil)
	})
	if err == nil && useless {
		j.clear(ctx)
	}
	return err
}

func newTurn() uint64 { return rand.Uint64() | 1 }

// resume takes up an attempt, which shuts out whoever had it.
func (j *job) resume(ctx context.Context) (acmeclient.Order, error) {
	if err := j.amend(ctx, func(o *model.Order) { o.Attempt.Turn = newTurn() }); err != nil {
		return acmeclient.Order{}, err
	}
	if url := j.order.GetAttempt().GetUrl(); url != "" {
		return j.ca.client.Order(ctx, j.signer, url)
	}
	// The CA may have made an order whose reply was lost. Some list their orders, and
	// Let's Encrypt, which does not, answers a second request with the first order.
	order, err := j.ca.client.FindOrder(ctx, j.signer, j.name.String())
	switch {
	case err != nil:
		return order, err
	case order.Location == "":
		return order, j.startOver(ctx, schedule.Dead, false)
	}
	return order, j.placed(ctx, order)
}

// startOver ends the attempt so that another can begin at once. It never returns nil.
func (j *job) startOver(ctx context.Context, disposition schedule.Disposition, withoutReplaces bool) error {
	return cmp.Or(j.writeWithLimits(ctx, func(_ *store.Tx, j *job, b schedule.Buckets) (*shinglev1.Problem, error) {
		j.ca.Limits.Close(time.Now(), j.order, b, disposition)
		j.order.RetryUnixMilli, j.order.WithoutReplaces = 0, j.order.GetWithoutReplaces() || withoutReplaces
		return nil, nil
	}), errLater)
}

// recordFailure stores a failure.
func (j *job) recordFailure(ctx context.Context, back *schedule.Failure) error {
	return j.writeWithLimits(ctx, func(tx *store.Tx, j *job, b schedule.Buckets) (*shinglev1.Problem, error) {
		problem := j.s.rules.Load().RecordFailure(time.Now(), j.plan, j.domain, j.order, b, back)
		// Only the first of a run, and not the ordinary waits of a new domain.
		waits := problem.GetCode() == shinglev1.Problem_AWAITING_ALLOWANCE || j.order.AwaitsDNS() && j.domain.GetCertificate() == nil
		if problem != nil && j.order.GetFailures() == 1 && !waits {
			tx.Record(model.DomainEvent(shinglev1.Event_CERTIFICATE_FAILED, j.domain).Saying(problem.GetMessage()))
		}
		return problem, nil
	})
}
