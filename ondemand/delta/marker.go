package delta

import (
	"strconv"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/shingle-proxy/shingle/internal/envoy/render"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/internal/util/recent"
	"github.com/shingle-proxy/shingle/internal/util/textutil"
)

// What an Envoy has rejected has to outlast its stream, and must not outlast its process:
// the next may be a newer Envoy with the same node id. So Envoy keeps the list. Each entry
// is a NACK marker, a host that is "not found", whose version is the reason. Envoy does nothing
// with those but list them when it reconnects.

const (
	// A stream is sure to remember maxRejections, and leaves NACK markers of the last maxMarkers.
	maxRejections   = 10_000
	maxMarkers      = 128
	maxMarkerReason = 300
)

// MarkerPrefix starts the name of a NACK marker, which no host's does.
const MarkerPrefix = "t0/-rejected-"

// content is something that Envoy can reject: a secret or host of the named hostname, or
// without one, a cluster or a site's routes.
type content struct {
	name hostname.Name
	hash render.Hash
}

func (c content) digest() uint64 { return xxhash.Sum64String(c.name.String()) ^ uint64(c.hash) }

// rejections are what Envoy has rejected, with its reasons.
type rejections struct {
	reasons recent.Map[uint64, string]
	markers []uint64 // those that Envoy has, oldest first
	unsent  []uint64
}

// reason is empty unless c has been rejected.
func (r *rejections) reason(c content) string { return r.reasons.Get(c.digest()) }

func (r *rejections) add(c content, reason string) {
	if r.reason(c) == "" && len(r.unsent) < maxMarkers {
		r.unsent = append(r.unsent, c.digest())
	}
	r.reasons.Put(c.digest(), reason)
}

// recall takes in a NACK marker that Envoy has listed, and reports false for anything else.
func (r *rejections) recall(name, version string) bool {
	text, ok := strings.CutPrefix(name, MarkerPrefix)
	digest, err := strconv.ParseUint(text, 36, 64)
	if !ok || err != nil || len(r.markers) == maxMarkers {
		return false
	}
	r.markers = append(r.markers, digest)
	r.reasons.Put(digest, textutil.Scrub(version))
	return true
}

func (s *Stream) sendMarkers() {
	name := func(digest uint64) string { return MarkerPrefix + strconv.FormatUint(digest, 36) }
	for r := &s.rejected; len(r.unsent) > 0 && s.tables[0].open; {
		digest := shift(&r.unsent)
		s.outbox.add(delivery{step: denyVHosts, name: name(digest), marker: textutil.Cut(r.reasons.Get(digest), maxMarkerReason)})
		r.markers = append(r.markers, digest)
		if len(r.markers) > maxMarkers {
			s.outbox.add(delivery{step: evictVHosts, name: name(shift(&r.markers))})
		}
	}
}
