package render

import (
	"strings"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"
)

// An annex is a route table that holds one part of a policy for all the sites' tables that need it:
// a long list of addresses, a list of redirects, a page, or the token buckets of a rate limit. It is
// named for its content, so it never changes, and an edit of anything else leaves its buckets alone.
// Like a cluster, it is sent ahead of a table that needs it and outlasts the last one.

const annexPrefix = "annex-"

// IsAnnex reports whether a name is that of an annex.
func IsAnnex(name string) bool { return strings.HasPrefix(name, annexPrefix) }

// newAnnex returns the annex with a table's content. Those with different owners are not shared.
func newAnnex(owner string, table *routev3.RouteConfiguration) Cluster {
	host := table.GetVirtualHosts()[0]
	host.Name, host.Domains = "annex", []string{"*"}
	return Cluster{Name: annexPrefix + tableID(string(pack(table).GetValue())+owner), Resource: encode(table)}
}

// nowhere names a cluster that does not exist.
var nowhere = &routev3.RouteAction{ClusterSpecifier: &routev3.RouteAction_Cluster{Cluster: "nowhere"}}

// annexStep returns a step whose filter takes its settings from an annex. Should Envoy lack that,
// the filter goes by its own, which must allow nothing.
func annexStep(owner, name string, refusing, settings proto.Message) step {
	s := inlineStep(name, refusing)
	s.annex = new(newAnnex(owner, &routev3.RouteConfiguration{VirtualHosts: []*routev3.VirtualHost{{
		Routes: []*routev3.Route{{Match: matchPrefix(""), Action: &routev3.Route_Route{Route: nowhere}}},
		// A filter within a composite filter looks for its settings under that one's name.
		TypedPerFilterConfig: map[string]*anypb.Any{policyFilter: pack(settings)},
	}}}))
	return s
}
