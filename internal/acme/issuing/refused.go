package issuing

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/mholt/acmez/v3/acme"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/acme/acmeclient"
	"github.com/shingle-proxy/shingle/internal/acme/schedule"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/issuingdb"
)

// accountRefusal returns the CA's word that the job's account is gone, if that is the cause
// of err. A CA says "unauthorized" of a deactivated account (RFC 8555, section 7.3.6), but
// also of much else, so it is then asked about the account alone.
func (j *job) accountRefusal(ctx context.Context, err error) *acmeclient.Error {
	e, _ := errors.AsType[*acmeclient.Error](err)
	if e != nil && e.Type == acme.ProblemTypeUnauthorized {
		_, err = j.ca.client.Register(ctx, j.signer.PrivateKey, true)
		e, _ = errors.AsType[*acmeclient.Error](err)
	}
	if e == nil || e.Type != acme.ProblemTypeUnauthorized && e.Type != acme.ProblemTypeAccountDoesNotExist {
		return nil
	}
	return e
}

// changeAccount puts the job's account out of use, and ends the attempt so that the next
// account can begin another at once. It never returns nil.
func (j *job) changeAccount(ctx context.Context, refusal *acmeclient.Error) error {
	logRefusal(j.s.Log, j.account, refusal)
	return cmp.Or(j.writeWithLimits(ctx, func(tx *store.Tx, j *job, b schedule.Buckets) (*shinglev1.Problem, error) {
		disposition := schedule.Abandoned
		if j.order.GetAttempt().GetUrl() == "" {
			disposition = schedule.Unplaced
		}
		j.ca.Limits.Close(time.Now(), j.order, b, disposition)
		j.order.RetryUnixMilli = 0
		return nil, disown(tx, j.account, refusal)
	}), errCrowded)
}

func logRefusal(log *slog.Logger, account *model.Account, refusal *acmeclient.Error) {
	log.Error("the CA refuses the ACME account; another takes its place", "directory", account.GetDirectory(), "account", account.GetUrl(), "error", refusal)
}

// disown puts an account out of use. The one before takes its place, or else a new one.
func disown(tx *store.Tx, account *model.Account, refusal *acmeclient.Error) error {
	return issuingdb.EditAccount(tx, account.GetId(), func(a *model.Account) {
		if a.GetRefusal() != "" { // another job was first
			return
		}
		a.Refusal, a.RefuseUnixMilli = refusal.Detail, time.Now().UnixMilli()
		tx.Record(&model.Event{
			Action: shinglev1.Event_UPDATED, Resources: []string{"issuing"}, ChangedFields: []string{"accounts"},
			Detail: "the CA refuses the account " + cmp.Or(a.GetUrl(), "that was last added") + ": " + refusal.Detail,
		})
	})
}
