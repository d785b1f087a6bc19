package delta

import (
	"maps"
	"strings"

	"github.com/shingle-proxy/shingle/internal/envoy/render"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
)

// A listing has the stubs and secrets that Envoy has listed on reconnecting, until the stream
// follows them. That is work for the shards, so in a storm of reconnects streams take turns.
// Meanwhile a name that a visitor comes for is followed at once.
type listing struct {
	s              *Stream
	admitted       bool
	stubs, secrets holdings
}

// Admit has the stream follow all that Envoy has listed, or goes on to list.
func (s *Stream) Admit() {
	s.listing.admitted = true
	s.listing.review()
	s.unblock()
}

// Listed reports whether Envoy has listed all that it brought from an earlier stream. It does
// that for every type before it answers any response.
func (s *Stream) Listed() bool { return s.introduced }

// Introduced reports whether the stream follows all that Envoy holds.
func (s *Stream) Introduced() bool { return s.introduced && s.listing.admitted }

func (l *listing) takeStubs(stubs holdings) {
	l.stubs = stubs
	l.review()
}

func (l *listing) takeSecrets(secrets holdings) {
	l.secrets = secrets
	l.review()
}

// review adopts all that is listed, or before the stream's turn, that of the names which it follows already.
func (l *listing) review() {
	s := l.s
	if !l.admitted {
		for _, t := range byName(maps.Values(s.hosts)) {
			l.adopt(s.unpack(t))
		}
		return
	}
	for _, resource := range l.stubs.names() {
		bucket, text, _ := strings.Cut(resource, "/")
		var h *host
		if name, ok := hostname.FromWire(text); ok && s.Settings.StubName(name) == resource {
			h = s.host(name)
		}
		if i, _ := s.Settings.ParseBucket(bucket); h == nil {
			s.outbox.add(delivery{step: removeStubs, group: s.buckets.raise(i), name: resource})
		} else {
			l.adopt(h)
		}
	}
	for _, spelling := range l.secrets.names() {
		if version, listed := l.secrets[spelling]; listed {
			s.inheritSecret(spelling, version)
		}
	}
	l.stubs, l.secrets = nil, nil
}

// adopt gives h the stub and the plainly spelled secret that are listed for it.
func (l *listing) adopt(h *host) {
	s := l.s
	if version, ok := l.stubs[h.stub.name]; ok {
		delete(l.stubs, h.stub.name)
		if table := s.inherit(h, &h.stub, version).note; render.IsSiteTable(table) {
			s.bind(h, s.tables.hold(table))
		}
		s.enqueue(h.packedHost)
	}
	if version, ok := l.secrets[h.name.String()]; ok {
		delete(l.secrets, h.name.String())
		s.inheritSecret(h.name.String(), version)
	}
}
