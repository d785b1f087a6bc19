package store

import (
	"fmt"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/certs"
	"github.com/shingle-proxy/shingle/internal/model"
)

// SetCertificate gives d a certificate, sealed to its hostname and tenant, for a
// [Tx.PutDomain] in this transaction to write.
func (tx *Tx) SetCertificate(d *model.Domain, b certs.Bundle, source shinglev1.Certificate_Source) error {
	notBefore, notAfter, err := certs.Validity(b.Leaf)
	if err != nil {
		return err
	}
	d.Certificate = &model.Certificate{
		Source:        source,
		Leaf:          b.Leaf,
		Key:           tx.keyring.seal(b.Key, domainContext(d)),
		NotBeforeUnix: notBefore.Unix(),
		NotAfterUnix:  notAfter.Unix(),
	}
	if len(b.Intermediates) > 0 {
		chain := &model.Chain{Certificates: b.Intermediates}
		d.Certificate.ChainId = chain.Key().ID
		tx.chains[d.GetCertificate().GetChainId()] = chain
	}
	return nil
}

// Bundle returns the certificate of d, which has one, with its key in the clear.
func (tx *Tx) Bundle(d *model.Domain) (certs.Bundle, error) {
	chain := new(model.Chain)
	if id := d.GetCertificate().GetChainId(); id != "" {
		if err := tx.lookup(tx.keys.serving(model.ChainKey(id)), chain, "chain", id); err != nil {
			return certs.Bundle{}, err
		}
	}
	key, err := tx.keyring.PrivateKey(d)
	return certs.Bundle{Leaf: d.GetCertificate().GetLeaf(), Intermediates: chain.GetCertificates(), Key: key}, err
}

// countChain counts a chain's users. It is stored for as long as it has any.
func (tx *Tx) countChain(id string, by int32) error {
	key := model.ChainKey(id)
	usage, err := tx.count(key, func(u *model.Usage) { u.Domains += by })
	switch {
	case err != nil:
		return err
	case usage.GetDomains() == 0:
		tx.remove(key, nil)
	case usage.GetDomains() == by:
		chain, ok := tx.chains[id]
		if !ok {
			return fmt.Errorf("chain %s was not set in this transaction", id)
		}
		return tx.put(tx.keys.serving(key), chain)
	}
	return nil
}

const authorityContext = "authority"

// Authority returns the local CA, or fails with [ErrNotFound].
func (tx *Tx) Authority() (*certs.CA, error) {
	a := new(model.Authority)
	if err := tx.lookup(tx.keys.authority(), a, "CA", "local"); err != nil {
		return nil, err
	}
	key, err := tx.keyring.open(a.GetKey(), authorityContext)
	if err != nil {
		return nil, fmt.Errorf("open the local CA's key: %w", err)
	}
	return certs.LoadCA(a.GetRoot(), a.GetIntermediate(), key)
}

// PutAuthority writes the local CA.
func (tx *Tx) PutAuthority(ca *certs.CA) error {
	return tx.put(tx.keys.authority(), &model.Authority{
		Root:         ca.Root,
		Intermediate: ca.Intermediate,
		Key:          tx.keyring.seal(ca.Key, authorityContext),
	})
}
