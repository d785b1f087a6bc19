package challenge

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"strings"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/store"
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

// Probe returns a probe of name, once every shard and relay would answer it. Only the
// first call waits for them, or writes. The name need not be known to the store.
func (p *Presenter) Probe(ctx context.Context, name hostname.Name) (Probe, error) {
	var record *model.Challenges
	read := func(tx *store.Tx) (err error) {
		record, err = tx.Challenges(model.ProbeKey)
		return err
	}
	err := p.store.View(ctx, read)
	if err == nil && len(record.GetProbeKey()) == 0 {
		err = p.store.Update(ctx, func(tx *store.Tx) error {
			if err := read(tx); err != nil || len(record.GetProbeKey()) > 0 {
				return err
			}
			record.ProbeKey = make([]byte, sha256.Size)
			rand.Read(record.GetProbeKey())
			return tx.PutChallenges(record)
		})
	}
	if err != nil {
		return Probe{}, fmt.Errorf("get the key for probes: %w", err)
	}
	if written, seen := record.GetMeta().Position(), p.probeKey.Load(); seen == nil || *seen != written {
		if err := p.await(ctx, record); err != nil {
			return Probe{}, err
		}
		p.probeKey.Store(&written)
	}
	return NewProbe(record.GetProbeKey(), name), nil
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
