package domaindb

import (
	"slices"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/util/textutil"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/schema"
)

// maxMessage is the most bytes of a problem's message that are stored.
const maxMessage = 1024

// Status returns what is wrong with d. It is empty if nothing is known to be.
func Status(tx *store.Tx, d *model.Domain) (*model.Status, error) {
	empty := &model.Status{Uid: d.GetMeta().GetUid()}
	key := schema.Statuses.Key(d.GetHostname(), d.GetTenant())
	// A domain that this transaction made has none, and a batch has no comparisons to spare.
	if meta := d.GetMeta(); meta.GetGeneration() == 1 && meta.GetRevision() == 0 && !tx.Staged(key) {
		return empty, nil
	}
	status := new(model.Status)
	if _, err := tx.Get(key, status); err != nil || status.GetUid() != empty.GetUid() {
		return empty, err
	}
	return status, nil
}

// SetIssuerProblem replaces the issuer's part of the status of d, which was read in this
// transaction. A nil problem clears it. The start time is filled in, and stays while the
// code does. Nothing is written if nothing has changed, and d itself never is.
func SetIssuerProblem(tx *store.Tx, d *model.Domain, p *shinglev1.Problem) error {
	return editStatus(tx, d, func(s *model.Status) { s.Issuer = dated(tx, p, s.GetIssuer()) })
}

// SetCheckerProblems is [SetIssuerProblem] for what a check of DNS has found.
func SetCheckerProblems(tx *store.Tx, d *model.Domain, problems []*shinglev1.Problem) error {
	return editStatus(tx, d, func(s *model.Status) {
		var next []*shinglev1.Problem
		for _, p := range problems {
			next = append(next, dated(tx, p, s.GetChecker()...))
		}
		s.Checker = next
	})
}

// dropOutgrown ends the problems that a write of d in place of old, which may be nil, has solved.
func dropOutgrown(tx *store.Tx, old, d *model.Domain) error {
	if old == nil || old.Verified() == d.Verified() && old.Managed() == d.Managed() {
		return nil
	}
	return editStatus(tx, d, func(s *model.Status) { s.Checker = slices.DeleteFunc(s.GetChecker(), d.Outgrown) })
}

func editStatus(tx *store.Tx, d *model.Domain, edit func(*model.Status)) error {
	old, err := Status(tx, d)
	if err != nil {
		return err
	}
	next := proto.CloneOf(old)
	edit(next)
	if err := announceProblems(tx, d, old, next); err != nil {
		return err
	}
	switch key := schema.Statuses.Key(d.GetHostname(), d.GetTenant()); {
	case proto.Equal(old, next):
	case next.GetIssuer() == nil && len(next.GetChecker()) == 0:
		tx.Delete(key)
	default:
		return tx.Put(key, next)
	}
	return nil
}

// dated returns p as it is stored, having started when any of before with its code did.
func dated(tx *store.Tx, p *shinglev1.Problem, before ...*shinglev1.Problem) *shinglev1.Problem {
	if p == nil {
		return nil
	}
	p = proto.CloneOf(p)
	p.Message, p.StartTime = textutil.Clip(p.GetMessage(), maxMessage), &timestamppb.Timestamp{Seconds: tx.Now().Unix()}
	if i := slices.IndexFunc(before, func(b *shinglev1.Problem) bool { return b.GetCode() == p.GetCode() }); i >= 0 {
		p.StartTime = before[i].GetStartTime()
	}
	return p
}

// dropStatus deletes all that is kept about checking d.
func dropStatus(tx *store.Tx, d *model.Domain) {
	tx.Delete(schema.Statuses.Key(d.GetHostname(), d.GetTenant()))
	tx.Delete(schema.Checks.Key(d.GetHostname(), d.GetTenant()))
}
