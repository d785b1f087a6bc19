package delta

import (
	"slices"

	"github.com/shingle-proxy/shingle/internal/model/hostname"
)

// A secret is the certificate for one spelling of an SNI, such as "Shop.Example.com.".
type secret struct {
	slot
	table int // of the connections with that SNI
}

func (s *Stream) receiveSecrets(req *Request, _ bool, held holdings) {
	for _, spelling := range req.GetResourceNamesUnsubscribe() {
		name, _ := hostname.FromWire(spelling)
		if h := s.find(name); h != nil && h.secret(spelling) != nil {
			s.dropSecret(h, h.secret(spelling))
			s.prune(h)
		}
	}
	for _, spelling := range req.GetResourceNamesSubscribe() {
		text, isHeld := held[spelling]
		h, sec := s.admitSecret(spelling, isHeld)
		if sec == nil {
			s.tally[UnknownSNIs]++
			s.outbox.add(delivery{step: refuseSecrets, name: spelling})
			continue
		}
		if isHeld {
			s.inherit(h, &sec.slot, text)
		} else if !sec.owed {
			sec.owed = true
			if !s.awaited(h, sec) {
				s.handshakes = append(s.handshakes, handshake{h, sec, s.now.Add(StallLimit)})
			}
		}
		s.enqueue(h.packedHost)
	}
}

// admitSecret returns the slot for a spelling, or nil if that is to be refused. Unless
// Envoy holds it already, a visitor has come for it.
func (s *Stream) admitSecret(spelling string, held bool) (*host, *secret) {
	name, ok := hostname.FromWire(spelling)
	if !ok {
		return nil, nil
	}
	h := s.host(name)
	if h == nil {
		return nil, nil
	}
	if !held {
		s.demand(h)
	}
	sec := h.secret(spelling)
	if sec == nil {
		sec = &secret{slot: slot{name: spelling, extra: spelling != name.String()}, table: s.Settings.TableOf(spelling)}
		h.secrets = append(h.secrets, sec)
	}
	return h, sec
}

func (h *host) secret(spelling string) *secret {
	for _, sec := range h.secrets {
		if sec.name == spelling {
			return sec
		}
	}
	return nil
}

func (s *Stream) dropSecret(h *host, sec *secret) {
	s.charge(h, &sec.slot, 0)
	h.secrets = slices.DeleteFunc(h.secrets, func(other *secret) bool { return other == sec })
}

func (s *Stream) syncSecrets(h *host, entry Entry) {
	var reason string
	if entry.Secret != nil {
		reason = s.rejected.reason(content{h.name, entry.Secret.Hash})
	}
	if reason != "" {
		s.blame(h, problem{reason: reason, culprit: entry.From.Lender, secret: true})
	}
	for _, sec := range slices.Clone(h.secrets) {
		s.syncSecret(h, sec, entry, reason != "")
	}
}

func (s *Stream) syncSecret(h *host, sec *secret, entry Entry, rejected bool) {
	want := entry.Secret
	switch {
	case want != nil && want.Hash == sec.sent && !sec.owed:
		s.charge(h, &sec.slot, want.Cost) // it may be inherited
	case (want == nil || want.Hash != sec.sent) && !s.mayChange(h, &sec.slot):
	case want == nil && s.awaited(h, sec):
	case want == nil && sec.sent == 0:
		s.tally[UnknownSNIs]++
		s.removeSecret(h, sec, refuseSecrets)
	case want == nil:
		s.removeSecret(h, sec, removeSecrets)
	case rejected:
		if sec.owed && !s.awaited(h, sec) {
			// Its handshakes would wait for their timeout. With none waiting, Envoy
			// goes on with the certificate that it has.
			s.removeSecret(h, sec, removeSecrets)
		}
	default:
		// A secret that fails to load takes the rest of its response with it, for
		// good: Envoy ignores the same bytes the second time. So each goes alone.
		if sec.owed {
			s.tally[LoadedSecrets]++
		}
		d := delivery{step: sendSecrets, body: want, position: entry.Position, alone: true}
		s.deliver(h, &sec.slot, d, nil)
	}
}

// removeSecret fails the handshakes that wait for sec, and makes Envoy unsubscribe and
// ask again on the next. The slot goes at once, because a second removal could meet
// that next handshake and fail it.
func (s *Stream) removeSecret(h *host, sec *secret, step step) {
	s.dropSecret(h, sec)
	s.deliver(h, &sec.slot, delivery{step: step}, nil)
}
