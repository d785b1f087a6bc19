package admin

import (
	"cmp"
	"context"

	"google.golang.org/protobuf/proto"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/admin/apierr"
	"github.com/shingle-proxy/shingle/internal/certs"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/managerdb"
)

type applyService struct {
	shinglev1.UnimplementedApplyServiceServer
}

// An applier carries out one request as an import, whose entries it makes of the declarations.
type applier struct {
	*call
	req      *shinglev1.ApplyDeclarationsRequest
	findings []finding // by declaration, but for those assumed
	room     int       // the bytes that a dry run's reply still has
}

// A finding is what the latest try of a declaration has added to the import's own result.
type finding struct {
	result  *shinglev1.DeclarationResult // nil if the reply had no room
	written record
}

func (applyService) ApplyDeclarations(ctx context.Context, req *shinglev1.ApplyDeclarationsRequest) (*shinglev1.ApplyDeclarationsResponse, error) {
	c, assumed, given := callOf(ctx), req.GetAssumed(), req.GetDeclarations()
	c.check.ID("manager", "manager", req.GetManager())
	if req.GetAdoptFrom() != "" {
		c.check.ID("adopt_from", "manager", req.GetAdoptFrom())
	}
	job := importJob{assumed: len(assumed), given: len(given), dryRun: req.GetValidateOnly(), quotaUse: req.GetAssumedQuotaUse()}
	if err := job.admit(c, "declarations"); err != nil {
		return nil, err
	}

	a := &applier{call: c, req: req, findings: make([]finding, len(given)), room: maxPageBytes}
	im, err := job.run(c, func(i int, parser *certs.Parser) *entry {
		if i < len(assumed) {
			return a.entry(assumed[i], parser, nil)
		}
		return a.entry(given[i-len(assumed)], parser, &a.findings[i-len(assumed)])
	})
	if err != nil {
		return nil, err
	}

	resp := &shinglev1.ApplyDeclarationsResponse{QuotaUse: im.used}
	for i, imported := range im.results[len(assumed):] {
		f := a.findings[i]
		switch {
		case imported.GetFailure() != nil:
			f.result = &shinglev1.DeclarationResult{Failure: imported.GetFailure()}
		case f.result == nil:
			return resp, nil
		case f.written != nil:
			f.result.ChangeToken = changeToken(f.written, model.Position{})
		}
		f.result.Outcome = imported.GetOutcome()
		resp.Results = append(resp.Results, f.result)
	}
	return resp, nil
}

// entry checks a declaration. Applying the entry fills in found, unless that is nil.
func (a *applier) entry(m *shinglev1.Declaration, parser *certs.Parser, found *finding) *entry {
	d, err := checkDeclaration(a.fork(), m, parser)
	if err != nil {
		return &entry{refusal: err}
	}
	return &entry{tenant: d.whole.tenant, draft: d.whole.draft, apply: func(tx *store.Tx) (outcome, error) {
		if found != nil && a.room < 0 && found != &a.findings[0] { // the caller is to send it again
			*found = finding{}
			return outcome{}, nil
		}
		old, err := d.owner.find(tx)
		if err != nil {
			return outcome{}, err
		}
		if found == nil {
			done, _, err := a.apply(tx, d, old)
			return done, err
		}
		return a.observe(tx, d, old, found)
	}}
}

// observe is apply, and notes what that finds.
func (a *applier) observe(tx *store.Tx, d *declaration, old ruled, found *finding) (_ outcome, err error) {
	var before *shinglev1.Declaration
	if a.req.GetValidateOnly() { // now, as the write drops the rules that it replaces
		if before, err = declarationOf(tx, old); err != nil {
			return outcome{}, err
		}
	}
	done, next, err := a.apply(tx, d, old)
	if err != nil {
		return done, err
	}
	result := &shinglev1.DeclarationResult{OldManager: managerOf(a.caller, old), Manager: managerOf(a.caller, next), Fingerprint: fingerprint(old)}
	*found = finding{result: result}
	switch {
	case done.kind == shinglev1.EntryResult_UNCHANGED:
	case a.req.GetValidateOnly():
		result.Before = before
		result.After, err = declarationOf(tx, next)
		a.room -= proto.Size(result)
	default:
		found.written = done.record
	}
	return done, err
}

// apply makes old, which is nil if it is missing, match d. It also returns what there then is.
func (a *applier) apply(tx *store.Tx, d *declaration, old ruled) (done outcome, next ruled, err error) {
	own, form := a.takes(old), d.partial
	if own {
		form = d.whole
	}
	if done, err = form.apply(tx); err == nil {
		next, err = d.owner.find(tx)
	}
	if err != nil || next == nil { // which only the deployment's policy can be
		return done, nil, cmp.Or(err, a.permit(d, old, own, done))
	}

	refs, manager := next.GetRules(), next.GetMeta().GetManager()
	if err := applyRules(a.call, tx, next, form.redirects...); err != nil {
		return done, nil, err
	}
	if mine := storedManager(a.caller, a.req.GetManager()); own && manager != mine {
		name, _, _ := rulesOf(next)
		managerdb.Assign(tx, name, next.GetMeta(), mine)
	}
	if next.GetRules() != refs || next.GetMeta().GetManager() != manager {
		if err := d.owner.permit(next); err != nil {
			return done, nil, err
		}
		e, err := d.owner.put(tx, next)
		if err != nil {
			return done, nil, err
		}
		e.Action = shinglev1.Event_IMPORTED
		done = outcome{kind: shinglev1.EntryResult_UPDATED, record: next, events: []*model.Event{e}}
	}
	if old == nil {
		done.kind = shinglev1.EntryResult_CREATED
	}
	return done, next, a.permit(d, old, own, done)
}

// takes reports whether a resource, which is nil if it is missing, is to be the manager's.
func (a *applier) takes(r ruled) bool {
	switch manager := managerOf(a.caller, r); {
	case r == nil:
		return true
	case a.caller.Confined() && r.Key().Kind == model.KindTenant: // which it could never delete
		return false
	case manager == "":
		return a.req.GetAdopt()
	default:
		stored := r.GetMeta().GetManager()
		return stored == storedManager(a.caller, a.req.GetManager()) || stored == storedManager(a.caller, a.req.GetAdoptFrom())
	}
}

// permit judges what has been done to old. To change nothing is always allowed, so that managers
// can share a tenant, and a request whose reply was lost can be repeated.
func (a *applier) permit(d *declaration, old ruled, own bool, done outcome) error {
	switch manager := managerOf(a.caller, old); {
	case done.kind == shinglev1.EntryResult_UNCHANGED:
	case d.fingerprint != "" && d.fingerprint != fingerprint(old):
		return apierr.StaleEtag.Errorf("it has changed since it was compared, so it is left as it is; compare it again")
	case !own && manager != "":
		return apierr.ManagedByAnother.Errorf("it is managed by %q, and this would change it; change it there, or adopt it from that manager", manager)
	}
	return nil
}
