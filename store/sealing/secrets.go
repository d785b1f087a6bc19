package sealing

import (
	"crypto"
	"crypto/x509"
	"fmt"

	"github.com/shingle-proxy/shingle/internal/certs"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store/schema"
)

// AccountKey opens the key of an account.
func (k *Keyring) AccountKey(a *model.Account) (crypto.Signer, error) {
	return k.openSigner(a.GetKey(), schema.AccountContext(a.GetId()))
}

func (k *Keyring) openSigner(sealed *model.Sealed, context string) (crypto.Signer, error) {
	der, err := k.Open(sealed, context)
	if err != nil {
		return nil, err
	}
	key, _ := x509.ParsePKCS8PrivateKey(der) // its error may describe the key
	signer, ok := key.(crypto.Signer)
	if !ok {
		return nil, fmt.Errorf("the key of %s is of a type that this release does not know", context)
	}
	return signer, nil
}

// SealOrderKey gives o's attempt the key for its certificate.
func (k *Keyring) SealOrderKey(o *model.Order, key certs.Key) {
	o.Attempt.Key = k.Seal(key, schema.OrderContext(o))
}

// OrderKey opens the key of o's attempt.
func (k *Keyring) OrderKey(o *model.Order) (crypto.Signer, error) {
	return k.openSigner(o.GetAttempt().GetKey(), schema.OrderContext(o))
}

// PrivateKey opens the key of d's certificate. It is nil if d has none.
func (k *Keyring) PrivateKey(d *model.Domain) (certs.Key, error) {
	if d.GetCertificate() == nil {
		return nil, nil
	}
	return k.Open(d.GetCertificate().GetKey(), schema.DomainContext(d))
}
