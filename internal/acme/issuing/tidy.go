package issuing

import (
	"context"
	"time"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/issuingdb"
)

// tidy deletes what has no more use in the next partition, and so in all every 17 minutes.
func (s *Scheduler) tidy(ctx context.Context) {
	s.tidied = (s.tidied + 1) % model.Partitions
	if s.duties.Load().Has(s.tidied) {
		_ = s.tidyPartition(ctx, s.tidied) // there is a next time
	}
}

func (s *Scheduler) tidyPartition(ctx context.Context, p model.Partition) error {
	var orders map[string]*model.Order
	var lapsed bool
	err := s.Store.View(ctx, func(tx *store.Tx) (err error) { // a dry run, which holds up no writer
		orders, err = issuingdb.Orders(tx, p)
		if err == nil {
			err = issuingdb.DropLapsedAllowances(tx, p)
		}
		lapsed = tx.Changed()
		return err
	})
	if err == nil && lapsed {
		err = s.Store.Update(ctx, func(tx *store.Tx) error { return issuingdb.DropLapsedAllowances(tx, p) })
	}
	if err != nil {
		return err
	}
	var wanting []*model.Domain
	for name, o := range orders {
		if d, _ := s.domain(model.Key{Kind: model.KindDomain, ID: name}); o.For(d) && s.rules.Load().Wants(time.Now(), d, nil) {
			wanting = append(wanting, d)
		}
	}
	wanting, err = s.withoutBorrowers(ctx, wanting)
	if err != nil {
		return err
	}
	for _, d := range wanting {
		delete(orders, d.GetHostname())
	}
	for name := range orders {
		if err := s.newJob(name).discard(ctx); err != nil {
			return err
		}
	}
	return nil
}
