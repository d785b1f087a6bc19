package ondemand

import (
	"slices"
	"time"

	"github.com/shingle-proxy/shingle/internal/hostname"
)

// stallLimit is how long a handshake waits on "cannot tell" before it is refused.
// Envoy would end the handshake by itself, but keep the name until it is answered.
const stallLimit = 5 * time.Second

// A secret is the certificate for one spelling of an SNI, such as "Shop.Example.com.".
type secret struct {
	slot
	table int // of the connections with that SNI
}

// A stalled is a handshake that has yet to be answered.
type stalled struct {
	host     *host
	secret   *secret
	deadline time.Time
}

func (s *Stream) receiveSecrets(req *Request, _ bool, held holdings) {
	for _, spelling := range req.GetResourceNamesUnsubscribe() {
		name, _ := hostname.FromWire(spelling)
		if h := s.hosts[name]; h != nil {
			h.dropSecret(h.secret(spelling))
			s.prune(h)
		}
	}
	for _, spelling := range req.GetResourceNamesSubscribe() {
		h, sec := s.admitSecret(spelling)
		if sec == nil {
			s.outbox.add(delivery{step: removeSecrets, name: spelling})
			continue
		}
		if text, ok := held[spelling]; ok {
			s.inherit(&sec.slot, text)
		} else if !sec.owed {
			sec.owed = true
			if !s.awaited(h, sec) {
				s.stalled = append(s.stalled, stalled{h, sec, s.now.Add(stallLimit)})
			}
		}
		s.queue.add(h)
	}
}

// admitSecret returns the slot for a spelling, or nil if that is to be refused.
func (s *Stream) admitSecret(spelling string) (*host, *secret) {
	name, ok := hostname.FromWire(spelling)
	if !ok {
		return nil, nil
	}
	h := s.host(name)
	if h == nil {
		return nil, nil
	}
	sec := h.secret(spelling)
	if sec == nil && (len(h.secrets) < s.Limits.Spellings || spelling == name.String()) {
		sec = &secret{slot: slot{name: spelling}, table: s.Settings.TableOf(spelling)}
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

func (h *host) dropSecret(sec *secret) {
	h.secrets = slices.DeleteFunc(h.secrets, func(other *secret) bool { return other == sec })
}

func (s *Stream) syncSecret(h *host, sec *secret, entry Entry) {
	want := entry.Secret
	var reason string
	if want != nil {
		reason = s.rejected.Get(content{h.name, want.Hash})
	}
	switch {
	case want != nil && want.Hash == sec.sent && !sec.owed:
	case (want == nil || want.Hash != sec.sent) && !s.mayChange(h, &sec.slot):
	case want == nil && s.awaited(h, sec):
	case want == nil:
		s.removeSecret(h, sec)
	case reason != "":
		s.blame(h, problem{reason: reason, culprit: entry.From.Lender, secret: true})
		if sec.owed && !s.awaited(h, sec) {
			// Its handshakes would wait for their timeout. With none waiting, Envoy
			// goes on with the certificate that it has.
			s.removeSecret(h, sec)
		}
	default:
		// A secret that fails to load takes the rest of its response with it, for
		// good: Envoy ignores the same bytes the second time. So each goes alone.
		d := delivery{step: sendSecrets, body: want, position: entry.Position, alone: true}
		s.deliver(h, &sec.slot, d, nil)
	}
}

// removeSecret fails the handshakes that wait for sec, and makes Envoy unsubscribe and
// ask again on the next. The slot goes at once, because a second removal could meet
// that next handshake and fail it.
func (s *Stream) removeSecret(h *host, sec *secret) {
	h.dropSecret(sec)
	s.deliver(h, &sec.slot, delivery{step: removeSecrets}, nil)
}

// refuseStalled fails the handshakes that have waited too long. Envoy holds no secret
// for those, so this takes nothing away from it.
func (s *Stream) refuseStalled() {
	for len(s.stalled) > 0 {
		oldest := s.stalled[0]
		if sec := oldest.secret; sec.owed && sec.sent == 0 && slices.Contains(oldest.host.secrets, sec) {
			if s.now.Before(oldest.deadline) {
				return
			}
			s.removeSecret(oldest.host, sec)
		}
		s.stalled[0] = stalled{}
		s.stalled = s.stalled[1:]
	}
}
