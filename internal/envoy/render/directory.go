package render

import (
	"crypto/sha256"
	"encoding/base64"
	"math"
	"strconv"
	"strings"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/shingle-proxy/shingle/internal/model/hostname"
)

// Envoy holds a directory. A request starts in the entry table. Its Host then hashes to a bucket,
// a route table whose virtual hosts are stubs, and the stub names the route table of its site.
// Each route table has a scope of the same name, and a script moves the request from one to the
// next by setting a header. docs/concepts/envoy.md has the reasons.

// tableHeader is the name of the route table that a request is in. In a site's table, a comma
// and the request's hostname follow.
const tableHeader = "x-shingle-table"

const (
	bucketPrefix = "b"
	sitePrefix   = "site-"
	// fixedPrefix is known to the script, which counts no request to such a table in a tenant's share.
	fixedPrefix = "fixed-"
)

// scopedRoutes is the same in every filter chain, so they all share one subscription.
func scopedRoutes() *hcmv3.HttpConnectionManager_ScopedRoutes {
	key := &hcmv3.ScopedRoutes_ScopeKeyBuilder_FragmentBuilder_HeaderValueExtractor{
		Name:             tableHeader,
		ElementSeparator: ",",
		ExtractType:      &hcmv3.ScopedRoutes_ScopeKeyBuilder_FragmentBuilder_HeaderValueExtractor_Index{},
	}
	return &hcmv3.HttpConnectionManager_ScopedRoutes{ScopedRoutes: &hcmv3.ScopedRoutes{
		Name: "directory",
		ScopeKeyBuilder: &hcmv3.ScopedRoutes_ScopeKeyBuilder{Fragments: []*hcmv3.ScopedRoutes_ScopeKeyBuilder_FragmentBuilder{{
			Type: &hcmv3.ScopedRoutes_ScopeKeyBuilder_FragmentBuilder_HeaderValueExtractor_{HeaderValueExtractor: key},
		}}},
		RdsConfigSource: ads(),
		ConfigSpecifier: &hcmv3.ScopedRoutes_ScopedRds{ScopedRds: &hcmv3.ScopedRds{ScopedRdsConfigSource: ads()}},
	}}
}

// Scope returns the scope that leads to a route table.
func Scope(table string) *Resource {
	return encode(&routev3.ScopedRouteConfiguration{
		RouteConfigurationName: table,
		Key: &routev3.ScopedRouteConfiguration_Key{Fragments: []*routev3.ScopedRouteConfiguration_Key_Fragment{{
			Type: &routev3.ScopedRouteConfiguration_Key_Fragment_StringKey{StringKey: table},
		}}},
	})
}

// SiteTable returns the name of the route table for a site under some rules, which identity spells. It is
// the same for every version, so an edit touches no stub. No other site ever has it, so no request can reach the wrong one.
func SiteTable(identity string) string { return sitePrefix + tableID(identity) }

// FixedTable is [SiteTable] for a table that reaches no origin, such as a suspended tenant's.
func FixedTable(identity string) string { return fixedPrefix + tableID(identity) }

// NamingSite returns the name of a table with the id of its site, by which a failing origin is traced to that.
func NamingSite(table, site string) string { return table + "~" + site }

// SiteOfTable is the inverse of [NamingSite]. It returns "" for any other table.
func SiteOfTable(table string) string {
	_, site, _ := strings.Cut(table, "~")
	return site
}

func tableID(identity string) string {
	sum := sha256.Sum256([]byte(identity))
	return base64.RawURLEncoding.EncodeToString(sum[:15])
}

// IsFixedTable reports whether [FixedTable] could have returned a name.
func IsFixedTable(name string) bool { return strings.HasPrefix(name, fixedPrefix) }

// IsSiteTable reports whether [SiteTable] or [FixedTable] could have returned a name.
func IsSiteTable(name string) bool {
	return strings.HasPrefix(name, sitePrefix) || IsFixedTable(name)
}

// Bucket is the route table of any bucket: nothing, until VHDS fills it.
var Bucket = encode(&routev3.RouteConfiguration{Vhds: &routev3.Vhds{ConfigSource: ads()}})

// BucketName returns the name of bucket i.
func BucketName(i int) string { return bucketPrefix + strconv.Itoa(i) }

// ParseBucket returns the number of the bucket with the given name, if s has one.
func (s Settings) ParseBucket(name string) (int, bool) {
	i, err := strconv.Atoi(strings.TrimPrefix(name, bucketPrefix))
	return i, err == nil && i >= 0 && i < s.Tables && name == BucketName(i)
}

// BucketOf returns the bucket that has a name's stub. directory.lua has the same hash, which
// stays within the integers that a Lua number holds exactly.
func (s Settings) BucketOf(name hostname.Name) int {
	var hash uint64
	for _, b := range []byte(name.String()) {
		hash = (hash*65599 + uint64(b)) % math.MaxInt32
	}
	return int(hash % uint64(s.Tables))
}

// StubName returns the name of the VHDS resource that is a name's stub.
func (s Settings) StubName(name hostname.Name) string {
	return BucketName(s.BucketOf(name)) + "/" + name.String()
}

// GenerationName returns the name of the VHDS resource that is bucket i's [Generation].
func GenerationName(i int) string { return BucketName(i) + "/*" }

// Generation returns a bucket's virtual host for the names that have no stub. The script puts its
// number in what it asks for. Envoy asks for anything only once, so removing a stub raises it.
func Generation(n int64) *Resource { return note("generation", strconv.FormatInt(n, 10)) }

// note returns a virtual host that has no routes, and one field for the script to read.
func note(field, text string) *Resource {
	return encode(&routev3.VirtualHost{Metadata: &corev3.Metadata{FilterMetadata: map[string]*structpb.Struct{
		DirectoryFilter: {Fields: map[string]*structpb.Value{field: structpb.NewStringValue(text)}},
	}}})
}
