package admin

import (
	"fmt"

	"google.golang.org/protobuf/types/known/timestamppb"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/sitedb"
	"github.com/shingle-proxy/shingle/store/usagedb"
)

// originProblems returns the problem of a site whose origin is failing, or none.
func originProblems(tx *store.Tx, s *model.Site, usage *model.Usage) []*shinglev1.Problem {
	fault := usage.GetOriginFault()
	if !fault.Holds(tx.Now()) {
		return nil
	}
	actor := shinglev1.Problem_TENANT
	if s.GetShared() {
		actor = shinglev1.Problem_OPERATOR
	}
	return []*shinglev1.Problem{{
		Code: fault.GetCode(), Actor: actor, StartTime: &timestamppb.Timestamp{Seconds: fault.GetStartUnix()},
		Message:         fmt.Sprintf("requests to site %q are failing, as %s; %s", s.Key().ID, fault.Cause(), fault.Advice()),
		CustomerMessage: model.CustomerSentence(fault.GetCode(), "your site"),
	}}
}

// siteProblems returns those of the site that serves d.
func (p *presenter) siteProblems(tx *store.Tx, d *model.Domain) ([]*shinglev1.Problem, error) {
	ref := d.GetSite()
	if p.config.Ledger == nil || ref == nil || !d.Verified() {
		return nil, nil
	}
	usage, err := usagedb.Get(tx, ref.Key())
	if usage.GetOriginFault() == nil {
		return nil, err
	}
	s, err := sitedb.Get(tx, ref.GetTenant(), ref.GetId())
	return originProblems(tx, s, usage), err
}
