package acmetest

import (
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"math/big"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"time"
)

type window struct {
	Start time.Time `json:"start"`
	End   time.Time `json:"end"`
}

// SuggestRenewal sets the window that ARI gives for a certificate, in place of Pebble's.
func (ca *CA) SuggestRenewal(leaf *x509.Certificate, start, end time.Time) {
	ca.mu.Lock()
	defer ca.mu.Unlock()
	ca.renewalTimes[leaf.SerialNumber.String()] = window{start.UTC(), end.UTC()}
}

func (ca *CA) renewalInfo(w *httptest.ResponseRecorder, r *http.Request) {
	ca.pebble.ServeHTTP(w, r)
	if w.Code != http.StatusOK {
		return
	}
	if retry := ca.config.ARIRetry; retry > 0 {
		w.Header().Set("Retry-After", strconv.Itoa(int(retry.Seconds())))
	}
	_, encoded, _ := strings.Cut(r.URL.Path, ".")
	serial, _ := base64.RawURLEncoding.DecodeString(encoded) // Pebble has read it
	ca.mu.Lock()
	defer ca.mu.Unlock()
	if suggested, ok := ca.renewalTimes[new(big.Int).SetBytes(serial).String()]; ok {
		w.Body.Reset()
		_ = json.NewEncoder(w).Encode(map[string]window{"suggestedWindow": suggested}) //nolint:errchkjson // w is a recorder.
	}
}
