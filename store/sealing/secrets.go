package sealing

import (
	"crypto"
	"crypto/x509"
	"fmt"

	"google.golang.org/protobuf/proto"

	"time"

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

// SealSecrets seals those of a site or a policy. It returns nil if there are none.
func (k *Keyring) SealSecrets(values map[string]string, context string) *model.Sealed {
	if len(values) == 0 {
		return nil
	}
	plain, _ := proto.Marshal(&model.Secrets{Values: values}) // whose text has come through a message
	return k.Seal(plain, context)
}

// SiteSecrets opens those of some versions of a site, any of which may be nil.
func (k *Keyring) SiteSecrets(site model.Key, versions ...*model.SiteVersion) (map[string]string, error) {
	var sealed []*model.Sealed
	for _, v := range versions {
		sealed = append(sealed, v.GetSecrets())
	}
	return k.openSecrets(schema.SiteContext(site), sealed...)
}

// RulesSecrets opens those of r, which may be nil.
func (k *Keyring) RulesSecrets(r *model.Rules) (map[string]string, error) {
	return k.openSecrets(schema.RulesContext(r), r.GetSecrets())
}

func (k *Keyring) openSecrets(context string, all ...*model.Sealed) (map[string]string, error) {
	secrets := new(model.Secrets)
	for _, sealed := range all {
		if sealed == nil {
			continue
		}
		plain, err := k.Open(sealed, context)
		if err == nil {
			err = proto.UnmarshalOptions{Merge: true}.Unmarshal(plain, secrets)
		}
		if err != nil {
			return nil, err
		}
	}
	return secrets.GetValues(), nil
}

// WebhookKeys opens the keys that sign w's messages at a time.
func (k *Keyring) WebhookKeys(w *model.Webhook, now time.Time) (keys [][]byte, err error) {
	signing := []*model.Sealed{w.GetKey()}
	if now.UnixMilli() < w.GetPreviousExpireUnixMilli() {
		signing = append(signing, w.GetPreviousKey())
	}
	for _, sealed := range signing {
		key, err := k.Open(sealed, schema.WebhookContext(w))
		if err != nil {
			return nil, err
		}
		keys = append(keys, key)
	}
	return keys, nil
}
