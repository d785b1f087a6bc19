package render

import (
	"slices"

	xdscorev3 "github.com/cncf/xds/go/xds/core/v3"
	xdsmatcherv3 "github.com/cncf/xds/go/xds/type/matcher/v3"
	mutationv3 "github.com/envoyproxy/go-control-plane/envoy/config/common/mutation_rules/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	bodyv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/body_size_limit/v3"
	compositev3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/composite/v3"
	mutationfilterv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/header_mutation/v3"
	statefilterv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/set_filter_state/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

const (
	// policyFilter is a composite filter that runs whichever filters a request's route lists. A
	// filter that the listener disables and a route enables would never run, as Envoy has made
	// the request's filters by its first route.
	policyFilter = "policy"
	// returnHeader keeps the tableHeader of a request that is in an annex.
	returnHeader = "x-shingle-return"
)

// A step is one filter of a route's policies. If it has an annex, it runs with the request in that
// route table, from which it takes its settings.
type step struct {
	filter *corev3.TypedExtensionConfig
	annex  *Cluster
}

func inlineStep(name string, config proto.Message) step {
	return step{filter: &corev3.TypedExtensionConfig{Name: name, TypedConfig: pack(config)}}
}

func mutationStep(mutations ...*mutationv3.HeaderMutation) step {
	return inlineStep("headers", &mutationfilterv3.HeaderMutation{Mutations: &mutationfilterv3.Mutations{RequestMutations: mutations}})
}

// enforce returns the typed_per_filter_config that holds a route's requests to its rules. Package
// routing explains them in the same order.
func (b *siteBuilder) enforce(s ruleSet) map[string]*anypb.Any {
	var steps []step
	if l := s.stack.CORS(); l != nil {
		steps = append(steps, cors(l.GetCors())...)
	}
	for _, l := range s.stack {
		if l.Screens() {
			steps = append(steps, s.of(l).screen)
		}
	}
	for _, l := range s.stack.Maintenance() {
		steps = append(steps, s.of(l).maintenance)
	}
	for _, limit := range s.stack.Limits() {
		steps = append(steps, meter(limit))
	}
	body := len(steps)
	steps = append(steps, passwords(s.stack)...)
	for _, list := range b.policies.Redirects {
		steps = append(steps, list.step)
	}
	// Envoy chooses the route again after an annex, when a filter next looks for its settings. Were a
	// header changed by then, the request could end on a route with other rules. So the steps that wait or
	// change headers come after the last annex, and after one that only looks.
	if last := b.authenticate(s.stack); len(last) > 0 {
		steps = append(append(steps, mutationStep()), last...)
	}

	pages := b.pages(s)
	matcher := b.choose(pages, steps)
	if limit, _ := s.stack.MaxBody(); limit > 0 {
		limited := slices.Insert(slices.Clone(steps), body, inlineStep("body", &bodyv3.BodySizeLimit{MaxRequestBytes: wrapperspb.UInt64(limit)}))
		// The filter would take all of a WebSocket's messages for one body.
		matcher = firstOf(b.run(steps), when(notAll(headerIs(":method", "GET"), headerIs("upgrade", "websocket")), within(b.choose(pages, limited))))
	}
	return runBy(matcher)
}

// choose returns the matcher that runs steps, and for a browser's navigation, pages ahead of them.
// Envoy runs a script for every response that passes it, and most requests do not ask for HTML.
func (b *siteBuilder) choose(pages, steps []step) *xdsmatcherv3.Matcher {
	if len(pages) == 0 {
		return firstOf(b.run(steps))
	}
	return firstOf(b.run(steps), when(headerHas("accept", "text/html"), b.run(slices.Concat(pages, steps))))
}

// runBy returns the typed_per_filter_config that has a matcher choose a route's steps. It is empty if there are none.
func runBy(matcher *xdsmatcherv3.Matcher) map[string]*anypb.Any {
	configs := make(map[string]*anypb.Any)
	if proto.Size(matcher) > 0 {
		configs[policyFilter] = pack(&compositev3.CompositePerRoute{Matcher: matcher})
	}
	return configs
}

// run returns the action that takes a request through steps, or nil if there are none.
func (b *siteBuilder) run(steps []step) *xdsmatcherv3.Matcher_OnMatch {
	if len(steps) == 0 {
		return nil
	}
	chain, away := new(compositev3.FilterChainConfiguration), false
	move := func(mutations ...*mutationv3.HeaderMutation) {
		reroute := inlineStep("reroute", &statefilterv3.Config{ClearRouteCache: true})
		chain.TypedConfig = append(chain.TypedConfig, mutationStep(mutations...).filter, reroute.filter)
	}
	for _, s := range append(slices.Clip(steps), step{}) {
		switch {
		case s.annex != nil && away:
			move(setHeader(tableHeader, s.annex.Name))
		case s.annex != nil:
			move(setHeader(returnHeader, "%REQ("+tableHeader+")%"), setHeader(tableHeader, s.annex.Name))
		case away:
			move(setHeader(tableHeader, "%REQ("+returnHeader+")%"), removeHeader(returnHeader))
		}
		if away = s.annex != nil; away {
			b.need(*s.annex)
		}
		if s.filter != nil {
			chain.TypedConfig = append(chain.TypedConfig, s.filter)
		}
	}
	return action("run", &compositev3.ExecuteFilterAction{FilterChain: chain})
}

func action(name string, config proto.Message) *xdsmatcherv3.Matcher_OnMatch {
	return &xdsmatcherv3.Matcher_OnMatch{OnMatch: &xdsmatcherv3.Matcher_OnMatch_Action{
		Action: &xdscorev3.TypedExtensionConfig{Name: name, TypedConfig: pack(config)},
	}}
}
