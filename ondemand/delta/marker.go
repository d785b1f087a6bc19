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
// is a memo, a host that is "not found", whose version is the reason. Envoy does nothing
// with those but list them when it reconnects.

const (
	// A stream is sure to remember maxRejections, and leaves memos of the last maxMemos.
	maxRejections = 10_000
	maxMemos      = 128
	maxMemoReason = 300
)

// MemoPrefix starts the name of a memo, which no host's does.
const MemoPrefix = "t0/-rejected-"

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
	memos   []uint64 // those that Envoy has, oldest first
	unsent  []uint64
}

// reason is empty unless c has been rejected.
func (r *rejections) reason(c content) string { return r.reasons.Get(c.digest()) }

func (r *rejections) add(c content, reason string) {
	if r.reason(c) == "" && len(r.unsent) < maxMemos {
		r.unsent = append(r.unsent, c.digest())
	}
	r.reasons.Put(c.digest(), reason)
}

// recall takes in a memo that Envoy has listed, and reports false for anything else.
func (r *rejections) recall(name, version string) bool {
	text, ok := strings.CutPrefix(name, MemoPrefix)
	digest, err := strconv.ParseUint(text, 36, 64)
	if !ok || err != nil || len(r.memos) == maxMemos {
		return false
	}
	r.memos = append(r.memos, digest)
	r.reasons.Put(digest, textutil.Scrub(version))
	return true
}

func (s *Stream) sendMemos() {
	name := func(digest uint64) string { return MemoPrefix + strconv.FormatUint(digest, 36) }
	for r := &s.rejected; len(r.unsent) > 0 && s.tables[0].open; {
		digest := shift(&r.unsent)
		s.outbox.add(delivery{step: denyVHosts, name: name(digest), memo: textutil.Cut(r.reasons.Get(digest), maxMemoReason)})
		r.memos = append(r.memos, digest)
		if len(r.memos) > maxMemos {
			s.outbox.add(delivery{step: evictVHosts, name: name(shift(&r.memos))})
		}
	}
}
