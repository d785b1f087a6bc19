package flood

import (
	"fmt"
	"net/netip"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
)

// The most that one site may have.
const (
	siteRoutes  = 1000
	siteURLs    = 32
	siteRegexes = 100
)

// A siteShape is one site's part of a tenant's quotas.
type siteShape struct{ Number, Routes, URLs int }

// shapesFor uses up the quotas of sites, routes and origins, with as many sites of the
// largest size as they allow.
func shapesFor(q *shinglev1.Quota) []siteShape {
	shapes := make([]siteShape, q.GetSites())
	routes, urls := int(q.GetRoutes()), int(q.GetOrigins())
	for i := range shapes {
		later := len(shapes) - i - 1
		shapes[i] = siteShape{i, min(siteRoutes, routes-later), min(siteURLs, urls-later)}
		routes, urls = routes-shapes[i].Routes, urls-shapes[i].URLs
	}
	return shapes
}

// site returns a version of the site. Every URL is verified against the system's roots, and
// the timeout sees to it that no other site or version shares a cluster with it.
func (s siteShape) site(origin netip.AddrPort, version int) *shinglev1.Site {
	padding := strings.Repeat("x", 3000)
	config := &shinglev1.SiteConfig{
		Origins:        make(map[string]*shinglev1.Origin),
		RequestHeaders: &shinglev1.HeaderChanges{Set: map[string]string{"x-a": padding, "x-b": padding, "x-c": padding}},
	}
	for i := 0; i < s.URLs; i += 2 {
		o := &shinglev1.Origin{Url: "https://" + origin.String()}
		if i+1 < s.URLs { // a backup, which is never needed
			o.BackupUrls = []string{fmt.Sprintf("https://127.0.1.%d:%d", i+1, origin.Port())}
		}
		config.Origins[fmt.Sprint("o", i/2)] = o
	}
	for i := 1; i < s.Routes; i++ {
		match := &shinglev1.RouteMatch{Prefix: fmt.Sprintf("/r%d/", i)}
		if i <= siteRegexes {
			match = &shinglev1.RouteMatch{Regex: new(fmt.Sprintf("/r%d/[a-z]{40}", i))}
		}
		config.Routes = append(config.Routes, &shinglev1.Route{Match: match, Origin: fmt.Sprint("o", i%len(config.GetOrigins()))})
	}
	timeout := time.Hour + time.Duration(version)*time.Second + time.Duration(s.Number)*time.Millisecond
	config.Routes = append(config.Routes, &shinglev1.Route{Origin: "o0", Timeout: durationpb.New(timeout)})
	return &shinglev1.Site{Name: s.name(), Config: config}
}

func (s siteShape) name() string { return fmt.Sprintf("%s/sites/s%d", hostileName, s.Number) }
