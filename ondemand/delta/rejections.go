package delta

import (
	"strconv"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/shingle-proxy/shingle/internal/envoy/render"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/internal/util/recent"
	"github.com/shingle-proxy/shingle/internal/util/textutil"
)

// Envoy rejects a whole response, and need not say for which resource. So what was in one is sent
// again singly. What is rejected alone is not sent again, and is put down to a record: a secret to
// the domain that has the certificate, a stub to its domain, and a route table or cluster to its site.
//
// That has to outlast the stream, and must not outlast Envoy's process: the next may be a newer
// Envoy with the same node id. So Envoy keeps the list. Each entry is a NACK marker, a virtual host
// that is "not found", whose version is the reason. Envoy does nothing with those but list them
// when it reconnects.

const (
	// A stream is sure to remember maxRejections, and leaves NACK markers of the last maxMarkers.
	maxRejections   = 10_000
	maxMarkers      = 128
	maxMarkerReason = 300
)

// MarkerPrefix starts the name of a NACK marker, which no miss's does.
const MarkerPrefix = render.MissTable + "/-rejected-"

// rejections are what Envoy has rejected, with its reasons.
type rejections struct {
	reasons recent.Map[uint64, string]
	markers []uint64 // those that Envoy has, oldest first
	unsent  []uint64

	reported recent.Map[Outcome, bool]
	outcomes []Outcome
}

func newRejections() rejections {
	return rejections{reasons: recent.Map[uint64, string]{Limit: maxRejections}, reported: recent.Map[Outcome, bool]{Limit: maxRejections}}
}

// content is something that Envoy can reject: a secret or stub of the named hostname, or
// without one, a cluster or a route table.
type content struct {
	name hostname.Name
	hash render.Hash
}

func (c content) digest() uint64 { return xxhash.Sum64String(c.name.String()) ^ uint64(c.hash) }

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

func (r *rejections) sendMarkers(o *outbox) {
	name := func(digest uint64) string { return MarkerPrefix + strconv.FormatUint(digest, 36) }
	for len(r.unsent) > 0 {
		digest := shift(&r.unsent)
		o.add(delivery{step: denyMisses, name: name(digest), marker: textutil.Cut(r.reasons.Get(digest), maxMarkerReason)})
		r.markers = append(r.markers, digest)
		if len(r.markers) > maxMarkers {
			o.add(delivery{step: removeMisses, name: name(shift(&r.markers))})
		}
	}
}

// An Outcome is an Envoy's ACK or NACK, traced to a version of a record.
type Outcome struct {
	Version model.Version
	// Reason is why Envoy rejected it, or empty if it was untried and is accepted.
	Reason string
}

// Outcomes returns those that have been made since the last call. Each is made once.
func (s *Stream) Outcomes() (outcomes []Outcome) {
	outcomes, s.rejections.outcomes = s.rejections.outcomes, nil
	return outcomes
}

func (r *rejections) report(v model.Version, reason string) {
	if o := (Outcome{v, reason}); v != (model.Version{}) && !r.reported.Get(o) {
		r.reported.Put(o, true)
		r.outcomes = append(r.outcomes, o)
	}
}

// A problem is a reason for which Envoy lacks what it should have.
type problem struct {
	reason  string
	culprit model.Version // zero if no record is
	secret  bool
	covered bool // the site's last good version is served instead
}

// blame reports p's culprit, and returns p.
func (r *rejections) blame(p problem) problem {
	r.report(p.culprit, p.reason)
	return p
}

// concerns reports whether p has kept a change to a record from taking effect.
func (p problem) concerns(changed model.Key) bool {
	switch {
	case p.secret:
		return changed.Kind == model.KindDomain
	case p.culprit.Key.Kind == model.KindSite:
		return changed == p.culprit.Key || changed.Kind == model.KindDomain && !p.covered
	}
	return true
}
