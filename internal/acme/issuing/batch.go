package issuing

import (
	"context"
	"errors"
	"fmt"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/certs"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/domaindb"
	"github.com/shingle-proxy/shingle/store/sealing"
)

// An issued is a certificate that has yet to be stored.
type issued struct {
	name   hostname.Name
	uid    uint64 // of the domain that it was issued for
	bundle certs.Bundle
}

// issue gets certificates and stores them. It returns the failures of single domains,
// which hold up no other, and that of the store.
func (m *manager) issue(ctx context.Context, domains []*model.Domain) (failed, err error) {
	var results []issued
	for _, d := range domains {
		r := issued{uid: d.GetMeta().GetUid()}
		r.name, err = hostname.Parse(d.GetHostname())
		if err == nil {
			r.bundle, err = m.Issuer.Issue(ctx, r.name)
		}
		switch {
		case stopsAll(err): // the issuer keeps its state in the store too
			return failed, err
		case err != nil:
			failed = errors.Join(failed, fmt.Errorf("%s: %w", d.GetHostname(), err))
		default:
			results = append(results, r)
		}
	}
	if len(results) == 0 {
		return failed, nil
	}
	if err = m.save(ctx, results...); err == nil || stopsAll(err) {
		return failed, err
	}
	// One domain may have spoilt the transaction for the rest.
	for _, r := range results {
		switch err := m.save(ctx, r); {
		case stopsAll(err):
			return failed, err
		case err != nil:
			failed = errors.Join(failed, fmt.Errorf("%s: %w", r.name, err))
		}
	}
	return failed, nil
}

// stopsAll reports whether every other domain would meet err too.
func stopsAll(err error) bool {
	for _, kind := range []error{store.ErrUnavailable, store.ErrFull, store.ErrNoStore, sealing.ErrWrongKey, context.Canceled} {
		if errors.Is(err, kind) {
			return true
		}
	}
	return false
}

func (m *manager) save(ctx context.Context, results ...issued) error {
	return m.Store.Update(ctx, func(tx *store.Tx) error {
		for _, r := range results {
			// The copy may be behind, so look again: an upload, a deletion or
			// another process may have got there first.
			d, err := unlent(tx, r.name)
			if err != nil {
				return err
			}
			if d.GetMeta().GetUid() != r.uid || !m.due(d) {
				continue
			}
			if err := domaindb.SetCertificate(tx, d, r.bundle, m.Issuer.Source()); err != nil {
				return err
			}
			if err := domaindb.Put(tx, d); err != nil {
				return err
			}
			tx.Record(model.DomainEvent(shinglev1.Event_CERTIFICATE_ISSUED, d))
		}
		return nil
	})
}
