// Package issuing gets certificates for the domains that need them, and renews them.
//
// [Run] does so from an [Issuer] that answers at once, such as the local CA. A [Scheduler]
// does so by ACME, where an order takes many steps and each CA has limits.
package issuing

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/certs"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/issuingdb"
)

// An Issuer is a certificate authority that asks for no proof, and has no limits.
type Issuer interface {
	// Source marks the issuer's certificates, which are the only ones renewed.
	Source() shinglev1.Certificate_Source
	// Issue returns a new key, and a certificate for name that Envoy can serve. It
	// is called only for verified names, one at a time, and again later if it fails.
	// Its result is dropped if the domain has changed meanwhile.
	Issue(ctx context.Context, name hostname.Name) (certs.Bundle, error)
}

const localLife = 90 * 24 * time.Hour

// A Local is a CA of the store's own, which only those who are given its root trust.
// It is made on first use. It is safe for concurrent use.
type Local struct {
	store *store.Store

	mu sync.Mutex
	ca *certs.CA
}

// NewLocal returns the store's local CA. It does not contact etcd.
func NewLocal(s *store.Store) *Local { return &Local{store: s} }

// Source implements [Issuer].
func (*Local) Source() shinglev1.Certificate_Source { return shinglev1.Certificate_LOCAL_CA }

// Issue implements [Issuer].
func (l *Local) Issue(ctx context.Context, name hostname.Name) (certs.Bundle, error) {
	ca, err := l.load(ctx)
	if err != nil {
		return certs.Bundle{}, err
	}
	return ca.Issue(time.Now(), localLife, name)
}

// RootPEM returns the certificate that clients have to trust.
func (l *Local) RootPEM(ctx context.Context) ([]byte, error) {
	ca, err := l.load(ctx)
	if err != nil {
		return nil, err
	}
	return ca.RootPEM(), nil
}

func (l *Local) load(ctx context.Context) (*certs.CA, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ca != nil {
		return l.ca, nil
	}
	var ca *certs.CA
	err := l.store.Update(ctx, func(tx *store.Tx) (err error) {
		ca, err = issuingdb.Authority(tx)
		if !errors.Is(err, store.ErrNotFound) {
			return err
		}
		ca, err = certs.NewCA("Shingle local CA", time.Now())
		if err != nil {
			return err
		}
		return issuingdb.PutAuthority(tx, ca)
	})
	if err != nil {
		return nil, fmt.Errorf("load the local CA: %w", err)
	}
	l.ca = ca
	return ca, nil
}
