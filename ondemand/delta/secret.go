package delta

import (
	"slices"

	"github.com/shingle-proxy/shingle/internal/model/hostname"
)

// A secret is the certificate for one spelling of an SNI, such as "Shop.Example.com.".
type secret = slot

func (s *Stream) receiveSecrets(req *Request, first bool, held holdings) {
	for _, spelling := range req.GetResourceNamesUnsubscribe() {
		delete(s.listing.secrets, spelling)
		name, _ := hostname.FromWire(spelling)
		if h := s.find(name); h != nil && h.secret(spelling) != nil {
			s.dropSecret(h, h.secret(spelling))
			s.prune(h)
		}
		s.chains.unsubscribe(spelling)
	}
	listed := make(holdings, len(held))
	for _, spelling := range req.GetResourceNamesSubscribe() {
		switch version, isHeld := held[spelling]; {
		case s.chains.subscribe(spelling, version):
		case isHeld:
			listed[spelling] = version
		default:
			s.subscribeSecret(spelling)
		}
	}
	if first {
		s.listing.takeSecrets(listed)
	}
}

// subscribeSecret takes a handshake that Envoy has paused.
func (s *Stream) subscribeSecret(spelling string) {
	delete(s.listing.secrets, spelling)
	h := s.admitSecret(spelling)
	if h == nil {
		return
	}
	s.evictor.demand(h, true)
	if sec := h.ensureSecret(spelling); !sec.owed {
		sec.owed = true
		if !s.readiness.awaits(h, sec) {
			s.handshakes = append(s.handshakes, handshake{h, sec, s.now.Add(StallLimit)})
		}
	}
	s.enqueue(h.packedHost)
}

// inheritSecret takes a secret that Envoy has from an earlier stream.
func (s *Stream) inheritSecret(spelling, version string) {
	if h := s.admitSecret(spelling); h != nil {
		s.inherit(h, h.ensureSecret(spelling), version)
		s.enqueue(h.packedHost)
	}
}

// admitSecret returns the host of a spelling, or refuses that and returns nil.
func (s *Stream) admitSecret(spelling string) (h *host) {
	if name, ok := hostname.FromWire(spelling); ok {
		h = s.host(name)
	}
	if h == nil {
		s.tally[UnknownSNIs]++
		s.outbox.add(delivery{step: refuseSecrets, name: spelling})
	}
	return h
}

func (h *host) secret(spelling string) *secret {
	for _, sec := range h.secrets {
		if sec.name == spelling {
			return sec
		}
	}
	return nil
}

func (h *host) ensureSecret(spelling string) *secret {
	sec := h.secret(spelling)
	if sec == nil {
		sec = &secret{name: spelling, extra: spelling != h.name.String()}
		h.secrets = append(h.secrets, sec)
	}
	return sec
}

func (s *Stream) dropSecret(h *host, sec *secret) {
	s.charge(h, sec, 0)
	h.secrets = slices.DeleteFunc(h.secrets, func(other *secret) bool { return other == sec })
}

// syncSecrets reports whether Envoy has rejected the entry's secret.
func (s *Stream) syncSecrets(h *host, entry Entry) (rejected bool) {
	if entry.Secret != nil {
		if reason := s.rejections.reason(content{h.name, entry.Secret.Hash}); reason != "" {
			rejected = true
			h.problems = append(h.problems, s.rejections.blame(problem{reason: reason, culprit: entry.Lender, secret: true}))
		}
	}
	for _, sec := range slices.Clone(h.secrets) {
		s.syncSecret(h, sec, entry, rejected)
	}
	return rejected
}

func (s *Stream) syncSecret(h *host, sec *secret, entry Entry, rejected bool) {
	want := entry.Secret
	switch {
	case want != nil && want.Hash == sec.sent && !sec.owed:
		s.charge(h, sec, want.Cost) // it may be inherited
	case (want == nil || want.Hash != sec.sent) && !s.mayChange(h, sec):
	case want == nil && s.readiness.awaits(h, sec):
	case want == nil && sec.sent == 0:
		s.tally[UnknownSNIs]++
		s.removeSecret(h, sec, refuseSecrets)
	case want == nil:
		s.removeSecret(h, sec, removeSecrets)
	case rejected:
		if sec.owed && !s.readiness.awaits(h, sec) {
			// Its handshakes would wait for their timeout. With none waiting, Envoy
			// goes on with the certificate that it has.
			s.removeSecret(h, sec, removeSecrets)
		}
	case sec.sent == 0 && h.refusesTLS(entry): // the stub that replaces it brings another sync
	default:
		if sec.owed {
			s.tally[LoadedSecrets]++
		}
		s.sendSecret(h, sec, entry)
	}
}

// sendSecret has the secret go alone. One that fails to load takes the rest of its response with
// it, for good: Envoy ignores the same bytes the second time.
func (s *Stream) sendSecret(h *host, sec *secret, entry Entry) {
	s.deliver(h, sec, delivery{step: sendSecrets, body: entry.Secret, position: entry.Position, alone: true}, nil)
}

// removeSecret fails the handshakes that wait for sec, and makes Envoy unsubscribe and
// ask again on the next. The slot goes at once, because a second removal could meet
// that next handshake and fail it.
func (s *Stream) removeSecret(h *host, sec *secret, step step) {
	s.dropSecret(h, sec)
	s.deliver(h, sec, delivery{step: step}, nil)
}
