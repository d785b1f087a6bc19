package render

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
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
	host := decode[*routev3.VirtualHost](t, site.Host, "t3/shop.test")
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
		"shop.test",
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
		name := newCluster(group[0], Network{}, 0).Name
		if names[name] {
			t.Errorf("%v shares a cluster with an origin unlike it", group[0])
		}
		names[name] = true
		for _, o := range group {
			if got := newCluster(o, Network{}, 0).Name; got != name {
				t.Errorf("%v has another cluster than %v", o, group[0])
			}
		}
	}
}

func TestNewAddressesChangeTheClusterAndNotTheHost(t *testing.T) {
	config := &shinglev1.SiteConfig{Origins: map[string]*shinglev1.Origin{"app": {Url: "http://app.test"}}}
	before, after := NewSite(config, Network{}), NewSite(config, Network{Addresses: map[string][]netip.Addr{"app.test": {netip.MustParseAddr("192.0.2.1")}}})
	was, is := before.Clusters[0], after.Clusters[0]
	if before.Host.Hash != after.Host.Hash || was.Name != is.Name || was.Hash == is.Hash || !was.Unresolved || is.Unresolved {
		t.Errorf("got %+v and then %+v", was, is)
	}
}
