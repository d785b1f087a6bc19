package issuing

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mholt/acmez/v3/acme"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/acme/acmeclient"
	"github.com/shingle-proxy/shingle/internal/acme/challenge"
	"github.com/shingle-proxy/shingle/internal/acme/challenge/present"
	"github.com/shingle-proxy/shingle/internal/acme/schedule"
	"github.com/shingle-proxy/shingle/internal/certs"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/util/wake"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/domaindb"
)

const (
	// The CA is asked how an order stands at intervals that double, unless it says when.
	firstPoll, lastPoll = 100 * time.Millisecond, 5 * time.Second
	// After jobPatience a job makes room for others, and the attempt is resumed later.
	jobPatience = 30 * time.Second
	// After attemptPatience it is given up. Its answer stands for longer than that.
	attemptPatience = present.Life / 2
	// An answer that cannot be presented is soon tried again, and is a failure only after presentPatience.
	presentTimeout, presentPatience = 20 * time.Second, 2 * time.Minute
)

func method(byDNS bool) string {
	if byDNS {
		return acme.ChallengeTypeDNS01
	}
	return acme.ChallengeTypeHTTP01
}

// pursue takes an order from wherever it stands to its certificate. The CA's word on that
// is the only state that it goes by, so it can start after any step of another's.
func (j *job) pursue(ctx context.Context, order acmeclient.Order) (err error) {
	j.reached = true
	parkAt, accepted, finalized := time.Now().Add(jobPatience), false, false
	for pause := firstPoll; ; pause = min(2*pause, lastPoll) {
		next := order.RetryAfter
		switch {
		case order.Status == acme.StatusValid:
			return j.collect(ctx, order)
		case order.Status == acme.StatusReady && !finalized:
			order, err = j.finalize(ctx, order)
			if err != nil {
				return err
			}
			finalized, pause = true, firstPoll/2
			continue
		case order.Status == acme.StatusPending, order.Status == acme.StatusInvalid:
			next, err = j.validate(ctx, order, &accepted)
			if err != nil {
				return err
			}
		}
		if order.Status == acme.StatusInvalid {
			return acmeclient.Refusal(order.Error)
		}
		if err := j.await(ctx, j.nextPoll(pause, next, order.RetryAfter), parkAt); err != nil {
			return err
		}
		order, err = j.ca.client.Order(ctx, j.signer, order.Location)
		if err != nil {
			return err
		}
	}
}

// deadline returns when the attempt is given up.
func (j *job) deadline() time.Time {
	return time.UnixMilli(j.order.GetAttempt().GetStartUnixMilli()).Add(attemptPatience)
}

// nextPoll returns when to look at the order again: after pause, and no sooner than the CA
// has suggested. ZeroSSL suggests a day for authorizations that turn valid in seconds, so a
// time beyond the attempt's deadline is passed over.
func (j *job) nextPoll(pause time.Duration, suggested ...time.Time) time.Time {
	next := time.Now().Add(pause)
	for _, at := range suggested {
		if at.After(next) && at.Before(j.deadline()) {
			next = at
		}
	}
	return next
}

// await returns nil at next, unless that is too long for the job or for the attempt.
func (j *job) await(ctx context.Context, next, parkAt time.Time) error {
	switch {
	case next.After(parkAt) && next.After(j.deadline()):
		return failure(shinglev1.Problem_CA_REFUSED, shinglev1.Problem_NOBODY, schedule.Abandoned, fmt.Sprintf("the CA does not finish the order within %v", attemptPatience))
	case next.After(parkAt):
		return cmp.Or(j.amend(ctx, func(o *model.Order) { o.RetryUnixMilli = max(next.UnixMilli(), parkAt.Add(jobPatience).UnixMilli()) }), errLater)
	case !wake.Sleep(ctx, time.Until(next)):
		return ctx.Err()
	}
	return nil
}

// validate has the order's challenge answered and accepted, unless it has been, and fails
// if the CA was not satisfied. It returns when the CA would be asked again.
func (j *job) validate(ctx context.Context, order acmeclient.Order, accepted *bool) (time.Time, error) {
	if len(order.Authorizations) != 1 {
		return time.Time{}, acmeclient.Refusal(cmp.Or(order.Error, &acme.Problem{Detail: "the order does not have one authorization"}))
	}
	authorization, next, err := j.ca.client.Authorization(ctx, j.signer, order.Authorizations[0])
	if err != nil || authorization.Status == acme.StatusValid {
		return next, err
	}
	if i := slices.IndexFunc(authorization.Challenges, func(c acme.Challenge) bool { return c.Error != nil }); i >= 0 && authorization.Status == acme.StatusInvalid {
		e := acmeclient.Refusal(authorization.Challenges[i].Error)
		if e.Type == acme.ProblemTypeCAA {
			return next, e
		}
		return next, failure(shinglev1.Problem_VALIDATION_FAILED, shinglev1.Problem_TENANT, schedule.Dead, "the CA could not validate the name: "+e.Detail)
	}
	if authorization.Status != acme.StatusPending || order.Status != acme.StatusPending || *accepted {
		return next, nil
	}

	want := method(j.order.GetAttempt().GetByDns())
	i := slices.IndexFunc(authorization.Challenges, func(c acme.Challenge) bool { return c.Type == want })
	if i < 0 || len(authorization.Challenges[i].KeyAuthorization) > 256 {
		return next, acmeclient.Refusal(&acme.Problem{Detail: "it offers no " + want + " challenge"})
	}
	offered := authorization.Challenges[i]
	if err := j.amend(ctx, func(o *model.Order) { o.Attempt.KeyAuthorization = offered.KeyAuthorization }); err != nil {
		return next, err
	}
	if err := j.present(ctx); err != nil {
		return next, err
	}
	*accepted = true
	if offered.Status != acme.StatusPending {
		return next, nil
	}
	err = j.ca.client.Accept(ctx, j.signer, offered)
	if e, ok := errors.AsType[*acmeclient.Error](err); ok && (e.Repeated() || e.Type == acme.ProblemTypeMalformed) {
		err = nil // CAs say either of a challenge that was accepted already, as the next look will tell
	}
	return time.Time{}, err
}

func (j *job) answer() challenge.Answer {
	a := j.order.GetAttempt()
	if a.GetByDns() {
		return challenge.DNS01(j.delegate, j.name, a.GetKeyAuthorization())
	}
	token, _, _ := strings.Cut(a.GetKeyAuthorization(), ".")
	return challenge.HTTP01(j.name, token, a.GetKeyAuthorization())
}

func (j *job) present(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, presentTimeout)
	defer cancel()
	err := j.s.Presenter.Present(ctx, j.answer())
	if err == nil {
		return nil
	}
	if time.Since(time.UnixMilli(j.order.GetAttempt().GetStartUnixMilli())) > presentPatience {
		const message = "not every shard and router is ready to answer the CA's challenge; see `shingle cluster`"
		err = fmt.Errorf("%w: %w", failure(shinglev1.Problem_VALIDATION_FAILED, shinglev1.Problem_OPERATOR, schedule.Open, message), err)
	}
	return fmt.Errorf("present the answer to a challenge: %w", err)
}

// clear takes down the answer that the job knows of, if any.
func (j *job) clear(ctx context.Context) {
	if j.order.GetAttempt().GetKeyAuthorization() != "" {
		_ = j.s.Presenter.Clear(ctx, j.answer()) // it lapses by itself
	}
}

// finalize asks for the certificate. Its key was stored with the attempt, so it does not
// matter who asks, or who collects.
func (j *job) finalize(ctx context.Context, order acmeclient.Order) (acmeclient.Order, error) {
	if err := j.amend(ctx, func(o *model.Order) { o.Attempt.KeyAuthorization = "" }); err != nil {
		return order, err
	}
	key, err := j.s.Store.Keyring().OrderKey(j.order)
	if err != nil {
		return order, err
	}
	next, err := j.ca.client.Finalize(ctx, j.signer, order, j.name.String(), key)
	if e, ok := errors.AsType[*acmeclient.Error](err); ok && e.Repeated() {
		return j.ca.client.Order(ctx, j.signer, order.Location) // an earlier request got there first
	}
	return next, err
}

// collect fetches the certificate, checks it as an upload would be, and stores it.
func (j *job) collect(ctx context.Context, order acmeclient.Order) error {
	chain, alternates, err := j.ca.client.Certificate(ctx, j.signer, order.Certificate)
	if err != nil {
		return err
	}
	key, err := j.s.Store.Keyring().OrderKey(j.order)
	if err != nil {
		return err
	}
	der, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return err
	}
	keyPEM := certs.Bundle{Key: der}.KeyPEM()
	bundle, err := certs.Parse(chain, keyPEM, j.name, time.Now())
	if err != nil {
		disposition := schedule.Abandoned
		if _, err := certs.Parse(chain, keyPEM, j.name, time.Now().Add(attemptPatience)); err == nil {
			disposition = schedule.Open // the CA's clock is ahead
		}
		return failure(shinglev1.Problem_CA_REFUSED, shinglev1.Problem_OPERATOR, disposition, "what the CA issued cannot be served: "+err.Error())
	}
	bundle = j.preferChain(ctx, bundle, alternates)
	window, _ := j.ca.renewalWindow(ctx, bundle.Leaf) // without it, the ARI poll finds out

	err = j.write(ctx, func(tx *store.Tx, j *job) error {
		d, a := j.domain, j.order.GetAttempt()
		if err := domaindb.SetCertificate(tx, d, bundle, shinglev1.Certificate_ACME); err != nil {
			return err
		}
		d.Certificate.Account, d.Certificate.Reissues, d.Certificate.Pointed = a.GetAccount(), a.GetReissues(), a.GetPointed()
		d.Certificate.OrderUnixMilli = a.GetStartUnixMilli()
		window.Begin(time.Now(), d)
		if err := domaindb.SetIssuerProblem(tx, d, nil); err != nil {
			return err
		}
		tx.Record(model.DomainEvent(shinglev1.Event_CERTIFICATE_ISSUED, d))
		return domaindb.Put(tx, d)
	})
	if err == nil {
		j.s.metrics.count(ctx, j.ca, shinglev1.Problem_CODE_UNSPECIFIED)
		j.s.Log.Info("got a certificate", "hostname", j.name.String(), "directory", j.ca.Directory, "until", time.Unix(j.domain.GetCertificate().GetNotAfterUnix(), 0).UTC())
	}
	return err
}
