package render

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/encoding/prototext"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/site/siteconfig"
)

func fullSite() *shinglev1.SiteConfig {
	return &shinglev1.SiteConfig{
		Origins: map[string]*shinglev1.Origin{
			"stable": {Url: "https://app.test"},
			"twin":   {Url: "https://app.test:443"},
			"canary": {Url: "https://192.0.2.1", Tls: &shinglev1.OriginTls{CaPem: "roots"}},
			"plain":  {Url: "http://app.test"},
			"idle":   {Url: "http://idle.test"},
		},
		Routes: []*shinglev1.Route{
			{Match: &shinglev1.RouteMatch{Prefix: "/api"}, Split: []*shinglev1.WeightedOrigin{
				{Origin: "stable", Weight: 60}, {Origin: "twin", Weight: 30}, {Origin: "canary", Weight: 10}, {Origin: "idle"},
			}},
			{Match: &shinglev1.RouteMatch{Prefix: "/static"}, Origin: "plain"},
		},
		ResponseHeaders: &shinglev1.HeaderChanges{
			Set:    map[string]string{"x-a": "100%", "x-b": "%UPSTREAM_HOST%", "x-c": ""},
			Remove: []string{"server"},
		},
	}
}

func TestHost(t *testing.T) {
	site := NewSite(fullSite(), Network{})
	host := decode[*routev3.RouteConfiguration](t, site.Table, "site").GetVirtualHosts()[0]
	origins := make(map[string]string)
	for i, name := range []string{"canary", "stable", "plain"} {
		origins[site.Clusters[i].Name] = name
	}

	got := slices.Clone(host.GetDomains())
	for _, route := range host.GetRoutes() {
		var targets []string
		for _, share := range route.GetRoute().GetWeightedClusters().GetClusters() {
			targets = append(targets, fmt.Sprint(origins[share.GetName()], "=", share.GetWeight().GetValue()))
		}
		if cluster := route.GetRoute().GetCluster(); cluster != "" {
			targets = append(targets, origins[cluster])
		}
		if direct := route.GetDirectResponse(); direct != nil {
			targets = append(targets, fmt.Sprint(direct.GetStatus()))
		}
		slices.Sort(targets)
		got = append(got, fmt.Sprintf("%s* %s", route.GetMatch().GetPrefix(), targets))
	}
	for _, option := range host.GetResponseHeadersToAdd() {
		got = append(got, option.GetHeader().GetKey()+": "+option.GetHeader().GetValue())
	}
	want := []string{
		"*",
		"/api* [canary=10 stable=30 stable=60]", "/static* [plain]", "* [404]",
		"x-a: 100%%", "x-b: %%UPSTREAM_HOST%%", "x-c: ",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestOriginsShareAClusterOnlyIfEverySettingMatches(t *testing.T) {
	at := func(url, serverName, roots string) *shinglev1.Origin {
		return &shinglev1.Origin{Url: url, Tls: &shinglev1.OriginTls{ServerName: serverName, CaPem: roots}}
	}
	long := "https://" + strings.Repeat(strings.Repeat("a", 60)+".", 4)
	groups := [][]*shinglev1.Origin{
		{{Url: "https://app.test"}, at("HTTPS://App.test:443/", "", ""), at("https://app.test", "App.Test.", "")},
		{at("https://app.test", "other.test", "")},
		{at("https://other.test", "app.test", "")},
		{at("https://app.test", "", "roots")},
		{at("https://app.test", "", "other roots")},
		{at("https://app.test:8443", "", "")},
		{at("http://app.test:443", "", "")},
		{at("https://192.0.2.1", "", ""), at("https://[::ffff:192.0.2.1]", "", "")},
		{at("https://192.0.2.1", "one.test", "")},
		{at("https://192.0.2.1", "two.test", "")},
		{at(long+"one", "", "")},
		{at(long+"two", "", "")},
	}
	names := make(map[string]bool)
	for _, group := range groups {
		name := newCluster(clusterSource{origin: group[0]}).Name
		if names[name] {
			t.Errorf("%v shares a cluster with an origin unlike it", group[0])
		}
		names[name] = true
		for _, o := range group {
			if got := newCluster(clusterSource{origin: o}).Name; got != name {
				t.Errorf("%v has another cluster than %v", o, group[0])
			}
		}
	}
}

func TestNewAddressesChangeTheClusterAndNotTheHost(t *testing.T) {
	config := &shinglev1.SiteConfig{Origins: map[string]*shinglev1.Origin{"app": {Url: "http://app.test"}}}
	before, after := NewSite(config, Network{}), NewSite(config, Network{Addresses: map[string][]netip.Addr{"app.test": {netip.MustParseAddr("192.0.2.1")}}})
	was, is := before.Clusters[0], after.Clusters[0]
	if before.Table.Hash != after.Table.Hash || was.Name != is.Name || was.Hash == is.Hash || !was.Unresolved || is.Unresolved {
		t.Errorf("got %+v and then %+v", was, is)
	}
}

func parseSite(t *testing.T, text string) *shinglev1.SiteConfig {
	t.Helper()
	config := new(shinglev1.SiteConfig)
	must(t, prototext.Unmarshal([]byte(text), config))
	return config
}

func TestClusterNamesCoverEverySetting(t *testing.T) {
	names := make(map[string]string)
	note := func(origin, route string, allowed ...netip.Prefix) {
		config := parseSite(t, `origins {key: "a" value {`+origin+`}} routes {origin: "a" `+route+`}`)
		name, text := NewSite(config, Network{Allowed: allowed}).Clusters[0].Name, fmt.Sprint(origin, route, allowed)
		if other, taken := names[name]; taken {
			t.Errorf("%s shares a cluster with %s", text, other)
		}
		names[name] = text
	}
	const a, b = `"http://a.test" `, `"http://b.test" `
	note("url:"+a, "")
	note("url:"+a, "", netip.MustParsePrefix("10.0.0.0/8"))
	note("url:"+a, "timeout {seconds: 1}")
	note("url:"+a, "timeout {seconds: 3} retry {per_try_timeout {seconds: 2}}")
	note("url:"+a+"protocol: HTTP2", "")
	note("urls:"+a+"urls:"+b, "")
	note("url:"+a+"backup_urls:"+b, "")
	note("url:"+b+"backup_urls:"+a, "")
}

func TestAClusterIsUnresolvedOnlyWithNoAddressAtAll(t *testing.T) {
	config := parseSite(t, `origins {key: "a" value {url: "http://a.test" backup_urls: "http://b.test"}}`)
	for want, addresses := range map[bool][]netip.Addr{true: {}, false: {netip.MustParseAddr("192.0.2.1")}} {
		if got := NewSite(config, Network{Addresses: map[string][]netip.Addr{"b.test": addresses}}).Clusters[0].Unresolved; got != want {
			t.Errorf("with the backup at %v, Unresolved is %v", addresses, got)
		}
	}
}

func TestLingerFollowsRetries(t *testing.T) {
	const (
		fixed = `origins {key: "a" value {url: "http://192.0.2.1"}} `
		named = `origins {key: "a" value {url: "http://a.test"}} `
		raw   = `envoy {fields {key: "request_body_buffer_limit" value {number_value: 1}}}`
	)
	for text, want := range map[string]time.Duration{
		`routes {respond {}}`: 2 * time.Second,
		fixed:                 2 * time.Second,
		named + `routes {origin: "a" retry {attempts: 1}}`: 2 * time.Second,
		named: 17750 * time.Millisecond,
		named + `routes {origin: "a" timeout {seconds: 3}}`:                                                             5 * time.Second,
		fixed + `routes {origin: "a" retry {on_reset: true}}`:                                                           302 * time.Second,
		fixed + `routes {origin: "a" retry {on_statuses: 502} timeout {seconds: 30}}`:                                   32 * time.Second,
		fixed + `routes {origin: "a" retry {attempts: 2 per_try_timeout {seconds: 1}}}`:                                 8250 * time.Millisecond,
		fixed + `routes {origin: "a" retry {on_reset: true} idle_timeout {seconds: 540}}`:                               542 * time.Second,
		fixed + `routes {origin: "a" retry {attempts: 5 per_try_timeout {seconds: 120}} idle_timeout {seconds: 86400}}`: 503 * time.Second,
		fixed + raw: MaxLinger,
		fixed + `routes {origin: "a" ` + raw + `}`: MaxLinger,
	} {
		if got := NewSite(parseSite(t, text), Network{}).Linger; got != want {
			t.Errorf("%s: got %v, want %v", text, got, want)
		}
	}
}

// The filter "other" would be refused in a new site, but a stored one may have it.
func TestRawFieldsAreMergedAndLeaveTheLastRoute(t *testing.T) {
	config := new(shinglev1.SiteConfig)
	must(t, protojson.Unmarshal([]byte(`{
		"origins": {"a": {"url": "http://a.test"}},
		"compression": true,
		"envoy": {"typed_per_filter_config": {"other": {"@type": "type.googleapis.com/not.Linked", "a": 1, "b": 2, "c": 3, "d": 4}}},
		"routes": [{"origin": "a", "timeout": "9s", "envoy": {"match": {"prefix": "/only"}, "route": {"timeout": "0s", "idleTimeout": "0.5s"}}}]
	}`), config))
	site := NewSite(config, Network{})
	host := decode[*routev3.RouteConfiguration](t, site.Table, "site").GetVirtualHosts()[0]
	action := host.GetRoutes()[0].GetRoute()
	if action.GetTimeout().AsDuration() != 0 || action.GetIdleTimeout().AsDuration() != time.Second/2 || action.GetCluster() != site.Clusters[0].Name {
		t.Errorf("the action is %v", action)
	}
	if len(host.GetRoutes()) != 2 || !takesEverything(host.GetRoutes()[1].GetMatch()) {
		t.Errorf("the routes are %v", host.GetRoutes())
	}
	if configs := host.GetTypedPerFilterConfig(); len(configs) != 1+len(compressorFilters) || !strings.HasSuffix(configs["other"].GetTypeUrl(), "TypedStruct") {
		t.Errorf("the filters' configs are %v", configs)
	}
	for range 20 {
		if NewSite(config, Network{}).Table.Hash != site.Table.Hash {
			t.Fatal("the same site gave other bytes")
		}
	}
}

func TestTheFiltersThatASiteMayConfigureAreTheListeners(t *testing.T) {
	for _, name := range []string{siteconfig.CORSFilter, siteconfig.RateLimitFilter, siteconfig.GzipFilter, siteconfig.BrotliFilter} {
		if !slices.ContainsFunc(directoryManager(settings).GetHttpFilters(), func(f *hcmv3.HttpFilter) bool { return f.GetName() == name }) {
			t.Errorf("the listener has no filter %q", name)
		}
	}
}
