package challenge

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"strings"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
)

const (
	// A probe looks like a challenge, so that a CDN treats it as it will the CA's request.
	probePrefix = "shingle-probe-"
	// MaxProbeReply is as much of a reply as is worth reading.
	MaxProbeReply = 128
)

// A Probe is one request that only this deployment can answer. The reply is of no use for
// another name, or another probe.
type Probe struct {
	key   []byte
	name  hostname.Name
	token string
}

// NewProbe returns a probe of name, for a deployment that has key.
func NewProbe(key []byte, name hostname.Name) Probe {
	return Probe{key, name, probePrefix + rand.Text()}
}

// Path returns what to GET, with the name as the Host.
func (p Probe) Path() string { return model.ChallengePath + p.token }

// Verify reports whether body is this deployment's reply to p, and if so whether the
// request reached Envoy over HTTPS, whatever it set out as.
func (p Probe) Verify(body []byte) (overHTTPS, ok bool) {
	for _, overHTTPS := range []bool{false, true} {
		if reply, _ := ProbeReply(p.key, p.name, p.token, overHTTPS); hmac.Equal(body, []byte(reply)) {
			return overHTTPS, true
		}
	}
	return false, false
}

// ProbeReply returns the body that answers a request for name and the token that ends
// its path. It reports false if that is no probe.
func ProbeReply(key []byte, name hostname.Name, token string, overHTTPS bool) (string, bool) {
	if !strings.HasPrefix(token, probePrefix) {
		return "", false
	}
	scheme := "http"
	if overHTTPS {
		scheme = "https"
	}
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte(scheme + " " + HTTPQuestion(name, token)))
	return fmt.Sprintf("%s %x", scheme, mac.Sum(nil)), true
}
