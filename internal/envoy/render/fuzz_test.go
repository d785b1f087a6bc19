package render

import (
	"net/netip"
	"reflect"
	"slices"
	"testing"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/site/origin"
	"github.com/shingle-proxy/shingle/internal/site/siteconfig"
	"github.com/shingle-proxy/shingle/internal/site/sitefile"
)

// decodeValid reads r into m, and checks it by the constraints in Envoy's protos.
func decodeValid(t *testing.T, r *Resource, name string, m interface {
	proto.Message
	Validate() error
}) {
	t.Helper()
	must(t, r.Named(name).UnmarshalTo(m))
	must(t, m.Validate())
}

func FuzzSettings(f *testing.F) {
	all, err := protojson.Marshal(everySetting().Metadata().GetFields()[metadataKey])
	if err != nil {
		f.Fatal(err)
	}
	for _, seed := range []string{
		string(all), `{}`, `{"https_address": "[::]:443", "required": ["B.test.", "b.test", "*.a.test"]}`,
		`{"https_address": "[fe80::1%eth0]:1", "tables": 1e300, "movable": 1}`, `{"https_address": "0.0.0.0:0", "tables": 1, "trusted_proxies": ["10.1.2.3/8"], "access_log": "/%x"}`,
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		fields := new(structpb.Value)
		if protojson.Unmarshal([]byte(text), fields) != nil {
			return
		}
		s, err := ParseSettings(&structpb.Struct{Fields: map[string]*structpb.Value{metadataKey: fields}})
		if err != nil {
			return
		}
		if again, err := ParseSettings(s.Metadata()); !reflect.DeepEqual(again, s) {
			t.Errorf("got %+v, and from its metadata %+v, %v", s, again, err)
		}
		for name, listener := range Listeners(s, everyChain) {
			decodeValid(t, listener, name, new(listenerv3.Listener))
		}
	})
}

// A site file that is read can be written and read back, and one that is valid can be rendered.
func FuzzSiteFile(f *testing.F) {
	for _, seed := range []string{
		`{"origins": {"a": {"url": "https://app.test", "tls": {"serverName": "B.test"}}}, "hsts": {"max_age": "1.5s"}, "compression": true}`,
		`origins:
  a: &o {urls: ["http://a.test", "http://192.0.2.1:81"], backup_urls: ["http://b.test"], protocol: HTTP2}
  b: *o
routes:
  - match: {prefix: /api, methods: [GET, put], headers: [{name: Host, exact: a, negate: true}], query: [{name: q, present: false}]}
    split: [{origin: a, weight: 90}, {origin: b, weight: 10}]
    sticky: {max_age: 1h}
    rewrite: {prefix: /v2, host_from_url: true}
    retry: {attempts: 2, on_statuses: [503], per_try_timeout: 2s}
  - {match: {regex: '/a+\d{2}'}, origin: b, timeout: 1m, rewrite: {path: /b}, envoy: {name: x}}
request_headers: {set: {x-a: "100%"}, add: {x-b: no}, remove: [x-c]}
envoy: {include_request_attempt_count: true}
`,
		`routes:
  - {match: {exact: /old}, redirect: {url: "https://b.test/new?x", status: 302}}
  - {match: {prefix: /a/}, redirect: {hostname: b.test, prefix: /, drop_query: true}}
  - respond:
      status: 418
      body: |
        two
         lines
`,
		"a: &a [*a]", "origins: {<<: {a: {url: 'http://a'}}}\n---\n", "\xff\xfe{\x00}\x00",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		config, err := sitefile.Parse(file)
		if err != nil {
			return
		}
		checkRoundTrip(t, config)
		if len(siteconfig.Validate(config, origin.Policy{})) > 0 {
			return
		}
		checkRoundTrip(t, config)
		again := proto.CloneOf(config)
		if violations := siteconfig.Validate(again, origin.Policy{}); len(violations) > 0 || !proto.Equal(again, config) {
			t.Fatalf("validated twice, %v becomes %v, with %v", config, again, violations)
		}
		checkRendering(t, config)
	})
}

func checkRoundTrip(t *testing.T, config *shinglev1.SiteConfig) {
	t.Helper()
	file, err := sitefile.Format(config)
	must(t, err)
	if again, err := sitefile.Parse(file); !proto.Equal(again, config) && len(file) <= sitefile.MaxBytes {
		t.Fatalf("%v is written as\n%s\nand read back as %v, %v", config, file, again, err)
	}
}

func checkRendering(t *testing.T, config *shinglev1.SiteConfig) {
	t.Helper()
	network := Network{Addresses: make(map[string][]netip.Addr)}
	for _, e := range origin.Endpoints(config) {
		network.Addresses[e.Host()] = []netip.Addr{netip.MustParseAddr("192.0.2.1")}
	}
	site := NewSite(config, network)
	if again := NewSite(config, network); again.Table.Hash != site.Table.Hash || site.Table.Cost <= 0 || site.Linger > MaxLinger {
		t.Errorf("rendered as %+v, and again as %+v", site, again)
	}
	for _, c := range site.Clusters {
		decodeValid(t, c.Resource, c.Name, new(clusterv3.Cluster))
	}
	if config.GetEnvoy() != nil || slices.ContainsFunc(config.GetRoutes(), func(r *shinglev1.Route) bool { return r.GetEnvoy() != nil }) {
		return // raw fields are for Envoy to judge
	}

	table := new(routev3.RouteConfiguration)
	decodeValid(t, site.Table, "site", table)
	host := table.GetVirtualHosts()[0]
	if routes := host.GetRoutes(); !takesEverything(routes[len(routes)-1].GetMatch()) {
		t.Errorf("the last route leaves some requests: %v", routes)
	}
	for _, route := range host.GetRoutes() {
		names := []string{route.GetRoute().GetCluster()}
		for _, weighted := range route.GetRoute().GetWeightedClusters().GetClusters() {
			names = append(names, weighted.GetName())
		}
		for _, name := range names {
			if name != "" && !slices.ContainsFunc(site.Clusters, func(c Cluster) bool { return c.Name == name }) {
				t.Errorf("the site lacks the cluster %s", name)
			}
		}
	}
}
