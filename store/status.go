package store

import (
	"slices"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/util/textutil"
)

// maxMessage is the most bytes of a problem's message that are stored.
const maxMessage = 1024

func (l layout) status(name, tenant string) string {
	return within(string(l)+"status/", model.PartitionOf(name)) + name + "/" + tenant
}

func (l layout) checks() string { return string(l) + "check/" }
func (l layout) check(name, tenant string) string {
	return within(l.checks(), model.PartitionOf(name)) + name + "/" + tenant
}

// UID returns what tells this store from any other. A backup has the same.
func (tx *Tx) UID() uint64 { return tx.identity.GetUid() }

// Status returns what is wrong with d. It is empty if nothing is known to be.
func (tx *Tx) Status(d *model.Domain) (*model.Status, error) {
	empty := &model.Status{Uid: d.GetMeta().GetUid()}
	key := tx.keys.status(d.GetHostname(), d.GetTenant())
	// A domain that this transaction made has none, and a batch has no comparisons to spare.
	if meta := d.GetMeta(); meta.GetGeneration() == 1 && meta.GetRevision() == 0 && tx.writes[key] == nil {
		return empty, nil
	}
	status := new(model.Status)
	if _, err := tx.get(key, status); err != nil || status.GetUid() != empty.GetUid() {
		return empty, err
	}
	return status, nil
}

// SetIssuerProblem replaces the issuer's part of the status of d, which was read in this
// transaction. A nil problem clears it. The start time is filled in, and stays while the
// code does. Nothing is written if nothing has changed, and d itself never is.
func (tx *Tx) SetIssuerProblem(d *model.Domain, p *shinglev1.Problem) error {
	return tx.editStatus(d, func(s *model.Status) { s.Issuer = tx.dated(p, s.GetIssuer()) })
}

// SetCheckerProblems is [Tx.SetIssuerProblem] for what a check of DNS has found.
func (tx *Tx) SetCheckerProblems(d *model.Domain, problems []*shinglev1.Problem) error {
	return tx.editStatus(d, func(s *model.Status) {
		var next []*shinglev1.Problem
		for _, p := range problems {
			next = append(next, tx.dated(p, s.GetChecker()...))
		}
		s.Checker = next
	})
}

func (tx *Tx) editStatus(d *model.Domain, edit func(*model.Status)) error {
	old, err := tx.Status(d)
	if err != nil {
		return err
	}
	next := proto.CloneOf(old)
	edit(next)
	switch key := tx.keys.status(d.GetHostname(), d.GetTenant()); {
	case proto.Equal(old, next):
	case next.GetIssuer() == nil && len(next.GetChecker()) == 0:
		tx.delete(key)
	default:
		return tx.put(key, next)
	}
	return nil
}

// dated returns p as it is stored, having started when any of before with its code did.
func (tx *Tx) dated(p *shinglev1.Problem, before ...*shinglev1.Problem) *shinglev1.Problem {
	if p == nil {
		return nil
	}
	p = proto.CloneOf(p)
	p.Message, p.StartTime = textutil.Clip(p.GetMessage(), maxMessage), &timestamppb.Timestamp{Seconds: tx.now.Unix()}
	if i := slices.IndexFunc(before, func(b *shinglev1.Problem) bool { return b.GetCode() == p.GetCode() }); i >= 0 {
		p.StartTime = before[i].GetStartTime()
	}
	return p
}

// dropStatus deletes all that is kept about checking d.
func (tx *Tx) dropStatus(d *model.Domain) {
	tx.delete(tx.keys.status(d.GetHostname(), d.GetTenant()))
	tx.delete(tx.keys.check(d.GetHostname(), d.GetTenant()))
}
