package shard

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/util/textutil"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/domaindb"
	"github.com/shingle-proxy/shingle/store/membership"
	"github.com/shingle-proxy/shingle/store/schema"
)

// maxSurveys is how many wildcards may wait for a survey. Routers go on asking for the rest.
const maxSurveys = 64

// requestSurveys takes the wildcards that a router has asked to be surveyed.
func (s *Server) requestSurveys(wildcards []string) {
	for _, wildcard := range wildcards {
		select {
		case s.surveys <- wildcard:
		default:
		}
	}
}

// runSurveys does the surveys that are asked for, until ctx ends.
func (s *Server) runSurveys(ctx context.Context) {
	for {
		select {
		case wildcard := <-s.surveys:
			if err := s.shard.survey(ctx, wildcard); err != nil && ctx.Err() == nil {
				s.shard.log.Debug("cannot survey a shared wildcard; will retry", "wildcard", textutil.Scrub(wildcard), "error", err)
			}
		case <-ctx.Done():
			return
		}
	}
}

// survey looks beneath a shared wildcard in those of the shard's duties that its [model.Survey] lacks.
// That reads every key of those partitions, once in the wildcard's life.
func (s *Shard) survey(ctx context.Context, wildcard string) error {
	var d *model.Domain
	var at model.Position
	err := s.store.View(ctx, func(tx *store.Tx) error {
		// Amid an upgrade, another shard's write could spoil the survey unnoticed.
		shards, err := membership.ListShardKeys(tx)
		if err != nil || slices.ContainsFunc(shards, func(k membership.ShardKeys) bool { return k.Alive && !k.GetKeepsSurveys() }) {
			return err
		}
		d, err = domaindb.ServingNamed(tx, wildcard)
		at = tx.Position()
		return err
	})
	suffix, isWildcard := strings.CutPrefix(wildcard, "*")
	todo := s.Duties().Without(d.GetSurvey().Surveyed())
	if !isWildcard || !d.GetShared() || d.GetSurvey().Over() || todo.Len() == 0 {
		return err
	}
	waiting, cancel := context.WithTimeout(ctx, store.RequestTimeout)
	defer cancel()
	if err := s.Await(waiting, at); err != nil {
		return err
	}

	var labels []string
	for p := range todo.All() {
		err := s.disk.scan(p, func(key model.Key, value []byte) {
			label, beneath := strings.CutSuffix(key.ID, suffix)
			if !beneath || key.Kind != model.KindDomain || strings.ContainsAny(label, ".*") || len(labels) > model.MaxExceptions {
				return
			}
			// One that cannot be read may have a certificate too.
			if record, err := schema.DecodeServed(key, value); err != nil || record.(*model.Domain).GetCertificate() != nil {
				labels = append(labels, label)
			}
		})
		if err != nil || !s.Holds(p) { // it may have been let go of meanwhile
			return cmp.Or(err, errNotLoaded)
		}
	}
	return s.store.Update(ctx, func(tx *store.Tx) error { return domaindb.RecordSurvey(tx, d, todo, labels) })
}
