package domaindb

import (
	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/certs"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/schema"
)

// SetCertificate gives d a certificate, sealed to its hostname and tenant, for a
// [Put] in this transaction to write.
func SetCertificate(tx *store.Tx, d *model.Domain, b certs.Bundle, source shinglev1.Certificate_Source) error {
	notBefore, notAfter, err := certs.Validity(b.Leaf)
	if err != nil {
		return err
	}
	d.Certificate = &model.Certificate{
		Source:        source,
		Leaf:          b.Leaf,
		Key:           tx.Keyring().Seal(b.Key, schema.DomainContext(d)),
		NotBeforeUnix: notBefore.Unix(),
		NotAfterUnix:  notAfter.Unix(),
	}
	if len(b.Intermediates) > 0 {
		chain := &model.Chain{Certificates: b.Intermediates}
		d.Certificate.ChainId = chain.Key().ID
		tx.Offer(chain)
	}
	return nil
}

// Bundle returns the certificate of d, which has one, with its key in the clear.
func Bundle(tx *store.Tx, d *model.Domain) (certs.Bundle, error) {
	chain := new(model.Chain)
	if id := d.GetCertificate().GetChainId(); id != "" {
		if err := store.Lookup(tx, schema.Serving(model.ChainKey(id)), chain, "chain", id); err != nil {
			return certs.Bundle{}, err
		}
	}
	key, err := tx.Keyring().PrivateKey(d)
	return certs.Bundle{Leaf: d.GetCertificate().GetLeaf(), Intermediates: chain.GetCertificates(), Key: key}, err
}

// ChainOf returns the intermediates of d's certificate, or nil if there are none.
func ChainOf(tx *store.Tx, d *model.Domain) (*model.Chain, error) {
	id, chain := d.GetCertificate().GetChainId(), new(model.Chain)
	if id == "" {
		return nil, nil
	}
	return chain, store.Lookup(tx, schema.Serving(model.ChainKey(id)), chain, "chain", id)
}
