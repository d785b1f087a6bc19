package render

import (
	"errors"
	"fmt"
	"net/netip"
	"path"
	"slices"
	"time"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
)

// The defaults and bounds of [Settings].
const (
	// DefaultTables suits an Envoy that holds up to some tens of thousands of names.
	DefaultTables = 1024
	MaxTables     = 16384

	// DefaultPreload takes a new Envoy about a second.
	DefaultPreload = 1000
	MaxPreload     = 10_000
	// MaxPromoted is low because Envoy reads every filter chain again to add one.
	MaxPromoted = 100

	DefaultBudget = 512 << 20
	MinBudget     = 1 << 20
	MaxBudget     = 1 << 40

	DefaultIdleTimeout = 30 * time.Minute
	MinIdleTimeout     = time.Second

	DefaultMaxRequestDuration = 4 * time.Hour
	LeastMaxRequestDuration   = time.Second

	maxRequired = 1000
	// maxTrustedProxies is low because every filter chain has the whole list.
	maxTrustedProxies = 256
	maxPath           = 1024
)

// Stdout is the [Settings.AccessLog] that is Envoy's standard output.
const Stdout = "stdout"

// Settings are one Envoy's own. They travel in its node metadata, under "shingle",
// so the control plane keeps no list of Envoys.
type Settings struct {
	HTTPS netip.AddrPort // "https_address"
	// HTTP redirects to HTTPS, unless a policy has plain HTTP. There is no such listener if it is zero.
	HTTP netip.AddrPort // "http_address"
	// Health answers probes. There is no such listener if it is zero.
	Health netip.AddrPort // "health_address"
	// PublicHTTPSPort is the port that visitors are redirected to.
	PublicHTTPSPort uint16 // "public_https_port"
	// ProxyProtocol says that a PROXY header begins each HTTPS and HTTP connection.
	ProxyProtocol bool // "proxy_protocol"
	// TrustedProxies are the sources whose X-Forwarded-For is believed.
	TrustedProxies []netip.Prefix // "trusted_proxies"
	// AccessLog is [Stdout], an absolute path on Envoy's machine, or empty for no log.
	AccessLog string // "access_log"
	// Region is where Envoy is, for the origins that have regions. It may be empty.
	Region string // "region"
	// CountryDatabase is the absolute path of a MaxMind database on Envoy's machine, or empty.
	CountryDatabase string // "country_database"
	// UsageInterval is how often Envoy reports its traffic. It counts none if that is zero.
	UsageInterval time.Duration // "usage_interval"
	// MaxRequests is how many requests the tenants share. Zero is [DefaultMaxConnections].
	MaxRequests int64 // "max_requests"
	// MaxRequestDuration ends any request or WebSocket. Envoy has no way to end those of one
	// host, so this is how long they can outlast their domain. Zero is the default.
	MaxRequestDuration time.Duration // "max_request_duration"

	// HTTP3 has the names that get a [Chain] served over QUIC too, on the HTTPS address.
	HTTP3 bool // "http3"
	// Promote is how many of the busiest names get a [Chain] of their own.
	Promote int // "promote"
	// Fallback is the name whose certificate is shown to a client that sends no SNI. It may be zero.
	Fallback hostname.Name // "fallback"
	// Preload is how many of the fleet's hot names are loaded before Envoy is ready.
	Preload int // "preload"

	// Tables is how many buckets the stubs are split over. Envoy rebuilds a whole
	// bucket to add one stub, so they have to stay small.
	Tables int // "tables"
	// Required are loaded before Envoy is ready, and never let go. They are exact
	// names, in the order that [SortNames] gives.
	Required []hostname.Name // "required"
	// Budget is the bytes that Envoy may spend on stubs, route tables, secrets and clusters.
	Budget int64 // "budget_bytes"
	// IdleTimeout is how long a name that is not in use is kept.
	IdleTimeout time.Duration // "idle_after"

	// Movable says that Envoy knows of other servers, so that ending its stream may
	// move it to one of them.
	Movable bool // "movable"
	// Extended says that the bootstrap has what internal listeners and an [InstanceCluster] need.
	// That of the last release does not.
	Extended bool // "extended"
}

// SortNames sorts names in place, and returns them without repeats.
func SortNames(names []hostname.Name) []hostname.Name {
	slices.SortFunc(names, hostname.Compare)
	return slices.Compact(names)
}

// Validate reports what is wrong with s, if anything.
func (s Settings) Validate() error {
	switch {
	case !s.HTTPS.IsValid():
		return errors.New("the HTTPS address is missing")
	case collide(s.HTTP, s.HTTPS):
		return errors.New("the HTTP and HTTPS addresses are the same")
	case collide(s.Health, s.HTTPS), collide(s.Health, s.HTTP):
		return errors.New("the health address needs a port of its own")
	case s.PublicHTTPSPort == 0:
		return errors.New("the public HTTPS port must be from 1 to 65535")
	case len(s.TrustedProxies) > maxTrustedProxies:
		return fmt.Errorf("there are %d ranges of trusted proxies; the limit is %d", len(s.TrustedProxies), maxTrustedProxies)
	case s.AccessLog != "" && s.AccessLog != Stdout && !isPath(s.AccessLog):
		return fmt.Errorf("the access log must be %s, or an absolute path of up to %d bytes of printable text", Stdout, maxPath)
	case s.Region != "" && !model.ValidID(s.Region):
		return errors.New("the region must have up to 63 lower-case letters, digits and inner hyphens")
	case s.CountryDatabase != "" && (!isPath(s.CountryDatabase) || path.Ext(s.CountryDatabase) != ".mmdb"):
		return fmt.Errorf(`the database of countries must be an absolute path of up to %d bytes that ends in ".mmdb"`, maxPath)
	case s.MaxRequestDuration != 0 && s.MaxRequestDuration < LeastMaxRequestDuration:
		return fmt.Errorf("the longest that a request may last must be at least %s", LeastMaxRequestDuration)
	case s.UsageInterval != 0 && (s.UsageInterval < MinUsageInterval || s.UsageInterval > MaxUsageInterval):
		return fmt.Errorf("the interval of traffic reports must be from %s to %s", MinUsageInterval, MaxUsageInterval)
	case s.Tables < 1 || s.Tables > MaxTables:
		return fmt.Errorf("the number of tables must be from 1 to %d", MaxTables)
	case s.Promote < 0 || s.Promote > MaxPromoted:
		return fmt.Errorf("the number of names to promote must be from 0 to %d", MaxPromoted)
	case s.Preload < 0 || s.Preload > MaxPreload:
		return fmt.Errorf("the number of names to preload must be from 0 to %d", MaxPreload)
	case s.Fallback.IsWildcard():
		return fmt.Errorf("%s cannot be the fallback, as Envoy loads only exact names; give one beneath it", s.Fallback)
	case s.Budget < MinBudget || s.Budget > MaxBudget:
		return errors.New("the budget must be from 1MiB to 1TiB")
	case s.IdleTimeout < MinIdleTimeout:
		return fmt.Errorf("the time after which an idle name is let go must be at least %s", MinIdleTimeout)
	}
	return validateRequired(s.Required)
}

func validateRequired(names []hostname.Name) error {
	if len(names) > maxRequired {
		return fmt.Errorf("%d names are required; the limit is %d", len(names), maxRequired)
	}
	var last string
	for _, name := range names {
		switch {
		case name.IsWildcard():
			return fmt.Errorf("%s cannot be required, as Envoy loads only exact names; give those beneath it that matter", name)
		case name.String() <= last:
			return errors.New("the required names must be sorted, with none empty or repeated")
		}
		last = name.String()
	}
	return nil
}

// collide reports whether two listeners would take each other's connections.
func collide(a, b netip.AddrPort) bool {
	covers := func(a, b netip.Addr) bool { return a == b || a.IsUnspecified() && (a.Is6() || b.Is4()) }
	return a.Port() == b.Port() && a.Port() != 0 && (covers(a.Addr(), b.Addr()) || covers(b.Addr(), a.Addr()))
}

func isPath(s string) bool { return path.IsAbs(s) && len(s) <= maxPath && printable(s) == s }
