package model

import (
	"fmt"
	"net/netip"
	"slices"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
)

// A Version is what an Envoy can be found to have accepted or rejected: a version of a
// site's configuration, or a generation of a domain.
type Version struct {
	Key    Key
	UID    uint64
	Number int64
}

func (v Version) String() string {
	if v.Key.Kind == KindSite {
		return fmt.Sprintf("version %d of site %s", v.Number, v.Key.ID)
	}
	return string(v.Key.Kind) + " " + v.Key.ID
}

// Version returns the generation that d is.
func (d *Domain) Version() Version {
	return Version{d.Key(), d.GetMeta().GetUid(), d.GetMeta().GetGeneration()}
}

// NewVerdict returns a verdict on v, which accepts it if rejection is nil.
func NewVerdict(v Version, rejection *Rejection) *Verdict {
	return &Verdict{Key: v.Key.String(), Uid: v.UID, Version: v.Number, Rejection: rejection}
}

// Subject returns the version that v is about.
func (v *Verdict) Subject() Version {
	key, _ := ParseKey(v.GetKey())
	return Version{key, v.GetUid(), v.GetVersion()}
}

// HasRawFields reports whether c has any of Envoy's own fields, for which validation
// cannot vouch.
func HasRawFields(c *shinglev1.SiteConfig) bool {
	return len(c.GetEnvoy().GetFields()) > 0 ||
		slices.ContainsFunc(c.GetRoutes(), func(r *shinglev1.Route) bool { return len(r.GetEnvoy().GetFields()) > 0 })
}

// Current returns the version that was written last. It shares its fields with s.
func (s *Site) Current() *SiteVersion {
	return &SiteVersion{Version: s.GetVersion(), Config: s.GetConfig(), Trial: s.GetTrial(), Secrets: s.GetSecrets()}
}

// Ranges returns the address ranges that are allowed to s alone, less any that are bad.
func (s *Site) Ranges() (ranges []netip.Prefix) {
	for _, text := range s.GetAllowedRanges() {
		if r, err := netip.ParsePrefix(text); err == nil {
			ranges = append(ranges, r)
		}
	}
	return ranges
}

// unproven reports whether v has raw fields that no Envoy has accepted.
func (v *SiteVersion) unproven() bool {
	return HasRawFields(v.GetConfig()) && !v.GetTrial().GetAccepted()
}

// Good reports whether nothing speaks against v.
func (v *SiteVersion) Good() bool { return !v.unproven() && v.GetTrial().GetRejection() == nil }

// Supersedes reports whether later versions should fall back on v, and not on an earlier
// one that is the last good one, or nil. A rejection by one odd Envoy is no reason to pass
// over a version that others have accepted, or the only one there is.
func (v *SiteVersion) Supersedes(lastGood *SiteVersion) bool {
	return v.Good() || v.GetTrial().GetAccepted() || lastGood == nil && !v.unproven()
}

// Untried reports whether v's worth is up to the first Envoy that is given it.
func (v *SiteVersion) Untried() bool { return v.unproven() && v.GetTrial().GetRejection() == nil }

// Withheld reports whether v failed that trial, and so is given to no Envoy. One that
// was good is not withheld on a later rejection: an odd Envoy that joins must not take
// the whole fleet back, and falls back by itself.
func (v *SiteVersion) Withheld() bool { return v.unproven() && v.GetTrial().GetRejection() != nil }

// Record takes a verdict on v into its trial, and reports whether that was news. It
// changes no Trial in place.
func (v *SiteVersion) Record(verdict *Verdict) bool {
	switch rejection := verdict.GetRejection(); {
	case v.GetTrial().GetRejection() != nil:
		return false
	case rejection != nil:
		v.Trial = &Trial{Accepted: v.GetTrial().GetAccepted(), Rejection: rejection}
	case v.Untried():
		v.Trial = &Trial{Accepted: true}
	default:
		return false
	}
	return true
}
