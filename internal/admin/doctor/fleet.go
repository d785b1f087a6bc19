package doctor

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store/membership"
)

const (
	// testedEnvoy is the release that the tests run against.
	testedEnvoy = "1.40"
	// tlsNotice is how long before its end a certificate for mutual TLS is a warning.
	tlsNotice = 7 * 24 * time.Hour
)

// A process is a router, perhaps inside a shard, or an Envoy.
type process interface {
	GetId() string
	GetVersion() string
	GetTlsExpireTime() *timestamppb.Timestamp
}

func (e *exam) connected() (envoys []*shinglev1.Envoy) {
	for _, r := range e.Cluster.GetRouters() {
		envoys = append(envoys, r.GetEnvoys()...)
	}
	return envoys
}

// expiring returns those whose certificates are near their end, and the first end of any's, or zero.
func expiring[P process](processes []P, now time.Time) (near *model.Tally, first time.Time) {
	for _, p := range processes {
		if end := p.GetTlsExpireTime(); end != nil && (first.IsZero() || end.AsTime().Before(first)) {
			first = end.AsTime()
		}
	}
	return those(processes, func(p P) bool {
		return p.GetTlsExpireTime() != nil && p.GetTlsExpireTime().AsTime().Sub(now) < tlsNotice
	}), first
}

func (e *exam) mutualTLS() (sound string) {
	const renew = "Run `shingle pki` again and copy the files out, or see why cert-manager has not renewed them."
	near, first := expiring(e.Cluster.GetRouters(), e.Now)
	e.addAny(near, failureIf(!e.Now.Before(first)), shinglev1.Finding_OWN_CERTIFICATE_EXPIRING,
		"shards and routers whose certificates end as soon as "+date(first), renew+" Nothing needs a restart.")
	// An Envoy shows a renewed one only when it next connects, so this is never known to be a failure.
	near, envoys := expiring(e.connected(), e.Now)
	e.addAny(near, warning, shinglev1.Finding_ENVOY_CERTIFICATE_EXPIRING,
		"Envoys that connected with certificates which end as soon as "+date(envoys), renew+" If that has been done, this ends when they next connect.")
	if first.IsZero() {
		return "it is not in use"
	}
	return "the first of the shards' and routers' certificates ends at " + date(first)
}

// byVersion returns how many versions there are, and says who has the first few.
func byVersion[P process](processes []P) (n int, who string) {
	groups := make(map[string]*model.Tally)
	for _, p := range processes {
		version := cmp.Or(p.GetVersion(), "an unknown version")
		groups[version] = groups[version].Plus(model.TallyOf(p.GetId()))
	}
	var parts []string
	for _, version := range slices.Sorted(maps.Keys(groups))[:min(len(groups), 5)] {
		parts = append(parts, version+" on "+list(groups[version]))
	}
	return len(groups), strings.Join(parts, "; ")
}

func (e *exam) envoys() (sound string) {
	if i := slices.IndexFunc(e.Health, func(v *model.Health) bool { return v.GetRefusal() != nil }); i >= 0 {
		refusal := e.Health[i].GetRefusal()
		e.add(failure, shinglev1.Finding_ENVOY_REFUSED, fmt.Sprintf("Envoy %s is refused: %s", refusal.GetEnvoy(), refusal.GetReason()),
			"Upgrade it, or mend its bootstrap. The shards' and routers' logs name any others, at `refused an Envoy`.")
	}
	e.addMissing(shinglev1.MissingProcess_ENVOY, shinglev1.Finding_ENVOY_MISSING, "Envoys")
	if e.Cluster.GetFleetFull() {
		e.add(failure, shinglev1.Finding_FLEET_FULL, fmt.Sprintf("%d routers and Envoys are on record, so a wait would not miss any further one", membership.MaxProcesses),
			"Dismiss those that are missing, or split the fleet among deployments.")
	}
	envoys := e.connected()
	if len(envoys) == 0 {
		e.add(warning, shinglev1.Finding_NO_ENVOYS, "no Envoy is connected", "Run `shingle envoy ready` on an Envoy's machine, and check its bootstrap's --xds-addr.")
	}
	if n, who := byVersion(slices.DeleteFunc(slices.Clone(envoys), func(envoy *shinglev1.Envoy) bool {
		return strings.HasPrefix(envoy.GetVersion(), testedEnvoy+".")
	})); n > 0 {
		e.add(warning, shinglev1.Finding_ENVOY_UNTESTED, fmt.Sprintf("this Shingle was tested with Envoy %s, and not %s", testedEnvoy, who),
			"Use that release, or try this one on a part of the fleet first.")
	}
	n, who := byVersion(envoys)
	if n > 1 {
		e.add(warning, shinglev1.Finding_ENVOY_VERSIONS_MIXED, "Envoy is "+who, "Finish the rollout. Until then, some may reject what others accept.")
	}
	return "Envoy is " + who
}

func (e *exam) versions() (sound string) {
	n, who := byVersion(e.Cluster.GetRouters())
	if n > 1 {
		e.add(warning, shinglev1.Finding_SHINGLE_VERSIONS_MIXED, "Shingle is "+who, "Finish the rollout, and until then use no feature that only the newer has.")
	}
	return "Shingle is " + cmp.Or(who, "starting")
}
