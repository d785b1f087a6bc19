package issuing

import (
	"context"
	"crypto"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"

	"github.com/mholt/acmez/v3/acme"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/acme/acmeclient"
	"github.com/shingle-proxy/shingle/internal/acme/schedule"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store/sealing"
)

// A Revoker has certificates revoked by the CAs that issued them. It is for one run of them, and
// for one goroutine. Its errors are for the operator.
type Revoker struct {
	rules   *schedule.Rules
	keys    *sealing.Keyring
	reason  shinglev1.RevokeCertificatesRequest_Reason
	clients []*acmeclient.Client
	away    []error // of each CA that has not answered or has asked for a wait, and is not asked again
}

// NewRevoker returns one that gives a reason, and is to be closed. a may be nil.
func (a *ACME) NewRevoker(fleet model.Issuing, keys *sealing.Keyring, reason shinglev1.RevokeCertificatesRequest_Reason) *Revoker {
	if a == nil {
		a = new(ACME)
	}
	r := &Revoker{rules: a.Rules(fleet), keys: keys, reason: reason, away: make([]error, len(a.CAs))}
	for _, ca := range a.CAs {
		r.clients = append(r.clients, acmeclient.New(ca.Config))
	}
	return r
}

// Close closes its connections.
func (r *Revoker) Close() {
	for _, client := range r.clients {
		client.Close()
	}
}

// Check returns why no CA can be asked to revoke d's certificate, or nil.
func (r *Revoker) Check(d *model.Domain) error {
	_, _, err := r.prepare(d)
	return err
}

// Revoke returns nil once d's certificate is revoked.
func (r *Revoker) Revoke(ctx context.Context, d *model.Domain) error {
	ca, signer, err := r.prepare(d)
	if err != nil {
		return err
	}
	if r.away[ca] != nil {
		return r.away[ca]
	}
	err = r.clients[ca].Revoke(ctx, signer, d.GetCertificate().GetLeaf(), int(r.reason)) // the reasons have RFC 5280's numbers
	if err == nil {
		return nil
	}
	if e, ok := errors.AsType[*acmeclient.Error](err); ok && e.Final() {
		return fmt.Errorf("the CA refused: %w", err)
	}
	r.away[ca] = fmt.Errorf("the CA is not answering, or asks for a wait: %w", err)
	return r.away[ca]
}

// prepare returns the CA to ask, and who signs. Let's Encrypt takes a request signed by the
// certificate's own key as proof of its compromise, whatever reason is given, and blocks that key.
// So the key signs for that reason, and the account for any other.
func (r *Revoker) prepare(d *model.Domain) (ca int, signer acme.Account, err error) {
	c := d.GetCertificate()
	ca, known := r.rules.Issuer(c)
	switch {
	case !known && c.GetAccount() == 0 && c.GetAcmeDirectory() == "":
		return ca, signer, errors.New("it was uploaded, so ask its issuer to revoke it")
	case !known:
		return ca, signer, errors.New("its CA is not in use; give the shards that CA again, if only with --acme-fallback")
	case r.reason == shinglev1.RevokeCertificatesRequest_KEY_COMPROMISE:
		signer.PrivateKey, err = r.keyOf(d)
		return ca, signer, err
	}
	i := slices.IndexFunc(r.rules.Accounts, func(a *model.Account) bool { return a.Ordered(c) && a.GetRefusal() == "" })
	if i < 0 {
		return ca, signer, errors.New("the account that ordered it is not here, or is refused; without it, only a compromised key can be reported")
	}
	signer.Location = r.rules.Accounts[i].GetUrl()
	signer.PrivateKey, err = r.keys.AccountKey(r.rules.Accounts[i])
	return ca, signer, err
}

func (r *Revoker) keyOf(d *model.Domain) (crypto.Signer, error) {
	der, err := r.keys.PrivateKey(d)
	if err != nil {
		return nil, err
	}
	key, err := x509.ParsePKCS8PrivateKey(der)
	signer, _ := key.(crypto.Signer)
	return signer, err
}
