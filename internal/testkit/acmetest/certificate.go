package acmetest

import (
	"bytes"
	"crypto/x509"
	"encoding/base64"
	"net/http"
	"net/http/httptest"
)

// shortChain serves the alternate without its last intermediate. Pebble's chains are all as long.
func (ca *CA) shortChain(w *httptest.ResponseRecorder, r *http.Request) {
	ca.pebble.ServeHTTP(w, r)
	if w.Code == http.StatusOK {
		w.Body.Truncate(bytes.LastIndex(w.Body.Bytes(), []byte("-----BEGIN")))
	}
}

// A Revocation is what the CA has of a certificate's. It is zero for one that is not revoked.
type Revocation struct {
	Revoked bool
	// Reason is RFC 5280's.
	Reason uint
	// Account is the URL of the one that asked, or empty if the certificate's own key signed.
	Account string
}

// Revocation returns that of a leaf.
func (ca *CA) Revocation(leaf *x509.Certificate) Revocation {
	revoked := ca.db.GetRevokedCertificateByDER(leaf.Raw)
	if revoked == nil {
		return Revocation{}
	}
	ca.mu.Lock()
	defer ca.mu.Unlock()
	return Revocation{Revoked: true, Reason: *revoked.Reason, Account: ca.revokers[base64.RawURLEncoding.EncodeToString(leaf.Raw)]}
}
