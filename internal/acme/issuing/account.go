package issuing

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/mholt/acmez/v3/acme"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/acme/acmeclient"
	"github.com/shingle-proxy/shingle/internal/acme/schedule"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/util/wake"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/issuingdb"
)

// The account is looked to this often, or while the CA will not have it, less and less often.
const minAccountPause, maxAccountPause = time.Second, 5 * time.Minute

func newKey() (*ecdsa.PrivateKey, error) { return ecdsa.GenerateKey(elliptic.P256(), rand.Reader) }

// keepAccount makes sure that the deployment has an account that the CA has confirmed, until ctx ends.
func (s *Scheduler) keepAccount(ctx context.Context, ca *authority) {
	for pause := time.Duration(0); wake.Sleep(ctx, pause); {
		if ca.access(s.rules.Load()) == schedule.Ready {
			pause = minAccountPause
			continue
		}
		directory, err := s.confirmAccount(ctx, ca)
		if e, ok := errors.AsType[*acmeclient.Error](err); ok {
			s.Log.Error("cannot set up the ACME account; will retry", "directory", ca.Directory, "error", e)
			p := failureOf(e, "").Problem
			p.Actor = shinglev1.Problem_OPERATOR
			ca.account.Store(&accountState{problem: p})
			pause = min(max(2*pause, minAccountPause), maxAccountPause)
			continue
		}
		if err != nil && !stopsAll(err) { // the shard logs what is wrong with etcd
			s.Log.Error("cannot set up the ACME account; will retry", "error", err)
		}
		pause = minAccountPause
		if directory != nil {
			ca.account.Store(&accountState{directory: directory})
		}
	}
}

// confirmAccount returns the directory once there is an account, or nil if that must wait.
// The key is stored first, and a CA has one account for a key. So however many shards
// register it, and wherever they are killed, there is one account.
func (s *Scheduler) confirmAccount(ctx context.Context, ca *authority) (*acme.Directory, error) {
	var account *model.Account
	var shared schedule.Buckets
	err := s.Store.Update(ctx, func(tx *store.Tx) error {
		fleet, err := issuingdb.Fleet(tx)
		if err != nil {
			return err
		}
		// While paused, the operator may be about to import one.
		account = fleet.Current(ca.Directory)
		if account == nil && !fleet.Control.GetPaused() {
			account, err = addAccount(tx, fleet, ca.Directory)
			if err != nil {
				return err
			}
		}
		shared, err = SharedBuckets(tx, account)
		return err
	})
	if errors.Is(err, store.ErrLimit) {
		return nil, acmeclient.Refusal(&acme.Problem{Detail: err.Error()})
	}
	if err != nil || account == nil || shared.Held().After(time.Now()) {
		return nil, err
	}

	directory, err := ca.client.Directory(ctx)
	registering := err == nil && account.GetUrl() == ""
	if registering {
		err = s.register(ctx, ca, account)
	}
	if e, ok := errors.AsType[*acmeclient.Error](err); ok {
		return nil, errors.Join(err, s.Store.Update(ctx, func(tx *store.Tx) error {
			switch now := time.Now(); {
			case !e.Final() && e.RetryAfter.After(now):
				return issuingdb.EditAllowances(tx, schedule.SharedBuckets(account), func(b []*model.Allowance) { schedule.Buckets(b).Hold(now, e.RetryAfter) })
			// What is wrong with the directory is no fault of the account's, nor is what is wrong
			// with the flags that a new one is registered with.
			case registering && e.Final() && account.GetImported():
				logRefusal(s.Log, account, e)
				return disown(tx, account, e)
			}
			return nil
		}))
	}
	if err != nil {
		return nil, err
	}
	return &directory, nil
}

// addAccount stores the key of a new account. A CA that refuses one account after another
// means to, so it is asked for only a few a day.
func addAccount(tx *store.Tx, fleet model.Issuing, directory string) (*model.Account, error) {
	const maxPerDay = 3
	recent := 0
	for _, a := range fleet.Accounts {
		if a.GetDirectory() == directory && !a.GetImported() && time.Since(time.UnixMilli(a.GetAddUnixMilli())) < 24*time.Hour {
			recent++
		}
	}
	if recent >= maxPerDay {
		return nil, acmeclient.Refusal(&acme.Problem{Detail: fmt.Sprintf("it has refused %d new accounts within a day; ask it why, or import one", recent)})
	}
	key, err := newKey()
	if err != nil {
		return nil, err
	}
	return issuingdb.AddAccount(tx, directory, key, false)
}

func (s *Scheduler) register(ctx context.Context, ca *authority, account *model.Account) error {
	key, err := s.Store.Keyring().AccountKey(account)
	if err != nil {
		return err
	}
	registered, err := ca.client.Register(ctx, key, account.GetImported())
	if err != nil {
		return err
	}
	s.Log.Info("ACME account is ready", "account", registered.Location)
	return s.Store.Update(ctx, func(tx *store.Tx) error {
		return issuingdb.EditAccount(tx, account.GetId(), func(a *model.Account) { a.Url, a.OrdersUrl = registered.Location, registered.Orders })
	})
}
