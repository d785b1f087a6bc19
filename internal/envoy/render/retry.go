package render

import (
	"cmp"
	"slices"
	"time"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	previoushostsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/retry/host/previous_hosts/v3"
	previousprioritiesv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/retry/priority/previous_priorities/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/wrapperspb"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/site/origin"
	"github.com/shingle-proxy/shingle/internal/site/siteconfig"
)

const (
	// minLinger covers workers that have yet to switch to a new host.
	minLinger = 2 * time.Second
	// undelivered are the failures after which no origin can have acted on a request.
	undelivered = "connect-failure,refused-stream,reset-before-request"
	// Another address can be tried at once, and should be: a body that outgrows its
	// buffer between tries fails the request.
	undeliveredBackOff = time.Millisecond
	deliveredBackOff   = 25 * time.Millisecond
	maxBackOff         = 250 * time.Millisecond
	// retryBuffer is how much of a body is kept for another try. Envoy's default is what
	// it reads ahead while it connects, so a larger body would get no second address.
	retryBuffer = 1 << 20
	// hostPicks is how often Envoy may pick again to find an address not yet tried.
	hostPicks = 16
)

// retryPolicy is nil if there is no other address to try. Envoy then allows one retry, for
// what directory.lua asks. A policy has the site linger until the last retry, which looks
// its cluster up by name.
func (b *siteBuilder) retryPolicy(r *shinglev1.Route, origins []string) *routev3.RetryPolicy {
	var several, backups bool
	for _, name := range origins {
		primary, backup := origin.Tiers(b.config.GetOrigins()[name])
		// What a name resolves to must not change the host.
		several = several || len(primary)+len(backup) > 1 || slices.ContainsFunc(primary, func(e origin.Endpoint) bool { return e.Name != "" })
		backups = backups || len(backup) > 0 || len(b.config.GetOrigins()[name].GetRegions()) > 1
	}
	retry := r.GetRetry()
	attempts := cmp.Or(retry.GetAttempts(), siteconfig.DefaultAttempts)
	switch {
	case attempts == 1:
		return &routev3.RetryPolicy{NumRetries: wrapperspb.UInt32(0)}
	case retry == nil && !several:
		return nil
	}

	policy := &routev3.RetryPolicy{
		RetryOn:                       undelivered,
		NumRetries:                    wrapperspb.UInt32(uint32(attempts - 1)),
		PerTryTimeout:                 retry.GetPerTryTimeout(),
		RetryBackOff:                  &routev3.RetryPolicy_RetryBackOff{BaseInterval: duration(undeliveredBackOff), MaxInterval: duration(maxBackOff)},
		RetryHostPredicate:            untriedHosts(),
		HostSelectionRetryMaxAttempts: hostPicks,
	}
	if backups { // they get the second half of the attempts
		policy.RetryPriority = &routev3.RetryPolicy_RetryPriority{
			Name:       "envoy.retry_priorities.previous_priorities",
			ConfigType: &routev3.RetryPolicy_RetryPriority_TypedConfig{TypedConfig: pack(&previousprioritiesv3.PreviousPrioritiesConfig{UpdateFrequency: (attempts + 1) / 2})},
		}
	}
	if retry.GetOnReset() || retry.GetPerTryTimeout() != nil {
		policy.RetryOn += ",reset"
	}
	if len(retry.GetOnStatuses()) > 0 {
		policy.RetryOn += ",retriable-status-codes"
	}
	for _, status := range retry.GetOnStatuses() {
		policy.RetriableStatusCodes = append(policy.RetriableStatusCodes, uint32(status))
	}

	try := connectTimeout + maxBackOff
	if siteconfig.RetriesDelivered(retry) {
		policy.RetryBackOff.BaseInterval = duration(deliveredBackOff)
		try += siteconfig.DurationOr(retry.GetPerTryTimeout(), siteconfig.LongestWait(r))
	}
	b.site.Linger = max(b.site.Linger, minLinger+min(time.Duration(attempts-1)*try, siteconfig.LongestWait(r)))
	return policy
}

// untriedHosts has a retry pass over the addresses of earlier tries.
func untriedHosts() []*routev3.RetryPolicy_RetryHostPredicate {
	return []*routev3.RetryPolicy_RetryHostPredicate{{
		Name:       "envoy.retry_host_predicates.previous_hosts",
		ConfigType: &routev3.RetryPolicy_RetryHostPredicate_TypedConfig{TypedConfig: pack(new(previoushostsv3.PreviousHostsPredicate))},
	}}
}

// shareRetryPolicy moves the first route's retry policy to the virtual host, from all routes that
// have it. It is most of a route's size, and so of the time that Envoy takes over a large site.
func shareRetryPolicy(host *routev3.VirtualHost) {
	var actions []*routev3.RouteAction
	for _, route := range host.GetRoutes() {
		if action := route.GetRoute(); action != nil {
			actions = append(actions, action)
		}
	}
	// A route that has none would inherit it.
	if len(actions) < 2 || slices.ContainsFunc(actions, func(a *routev3.RouteAction) bool { return a.GetRetryPolicy() == nil }) {
		return
	}
	host.RetryPolicy = actions[0].GetRetryPolicy()
	for _, action := range actions {
		if proto.Equal(action.GetRetryPolicy(), host.GetRetryPolicy()) {
			action.RetryPolicy = nil
		}
	}
}
