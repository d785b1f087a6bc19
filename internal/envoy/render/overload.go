package render

import (
	"cmp"
	"math"
	"time"

	overloadv3 "github.com/envoyproxy/go-control-plane/envoy/config/overload/v3"
	connectionsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/resource_monitors/downstream_connections/v3"
	heapv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/resource_monitors/fixed_heap/v3"
	"google.golang.org/protobuf/proto"
)

const (
	// MemoryOverBudget is the least that Envoy needs besides its budget.
	MemoryOverBudget = 128 << 20
	// emptyEnvoyCost is the part of that which is not left for requests.
	emptyEnvoyCost = 64 << 20
	// requestCost is about what a request that waits for its origin takes, with both connections.
	requestCost = 64 << 10

	heapMonitor = "envoy.resource_monitors.fixed_heap"
	// From shedFrom of its memory Envoy frees more and more, and at refuseFrom takes on nothing.
	shedFrom, refuseFrom = 0.85, 0.95
	heapInterval         = 100 * time.Millisecond
	// leastIdleTimeout is what a connection with no request is left with by then.
	leastIdleTimeout = 2 * time.Second
	// Only a stream that buffers 2 to this power of bytes may be reset.
	leastResetBits = 17
)

// maxRequests returns how many requests Envoy has the connections and the memory for.
func (b Bootstrap) maxRequests() int64 {
	connections := int64(cmp.Or(b.MaxConnections, DefaultMaxConnections))
	if b.MaxMemory == 0 {
		return connections
	}
	return min(connections, (b.MaxMemory-b.Settings.Budget-emptyEnvoyCost)/requestCost)
}

// overloadManager has Envoy shed load as its heap nears maxMemory, unless that is zero.
// Those who hold most go first: idle connections, and the streams with the largest buffers.
func overloadManager(maxMemory int64) *overloadv3.OverloadManager {
	// The limit for all listeners together is of no use: a connection that is exempt from
	// it, as a probe must be, takes no place and yet frees one as it ends. Envoy warns
	// unless there is one.
	manager := &overloadv3.OverloadManager{ResourceMonitors: []*overloadv3.ResourceMonitor{resourceMonitor(
		"envoy.resource_monitors.global_downstream_max_connections",
		&connectionsv3.DownstreamConnectionsConfig{MaxActiveDownstreamConnections: math.MaxInt32},
	)}}
	if maxMemory == 0 {
		return manager
	}
	rising := []*overloadv3.Trigger{{Name: heapMonitor, TriggerOneof: &overloadv3.Trigger_Scaled{
		Scaled: &overloadv3.ScaledTrigger{ScalingThreshold: shedFrom, SaturationThreshold: refuseFrom},
	}}}
	idle := &overloadv3.ScaleTimersOverloadActionConfig{TimerScaleFactors: []*overloadv3.ScaleTimersOverloadActionConfig_ScaleTimer{{
		Timer:          overloadv3.ScaleTimersOverloadActionConfig_HTTP_DOWNSTREAM_CONNECTION_IDLE,
		OverloadAdjust: &overloadv3.ScaleTimersOverloadActionConfig_ScaleTimer_MinTimeout{MinTimeout: duration(leastIdleTimeout)},
	}}}
	manager.RefreshInterval = duration(heapInterval)
	manager.ResourceMonitors = append(manager.ResourceMonitors, resourceMonitor(heapMonitor, &heapv3.FixedHeapConfig{MaxHeapSizeBytes: uint64(maxMemory)}))
	manager.BufferFactoryConfig = &overloadv3.BufferFactoryConfig{MinimumAccountToTrackPowerOfTwo: leastResetBits}
	manager.Actions = []*overloadv3.OverloadAction{
		{Name: "envoy.overload_actions.shrink_heap", Triggers: heapAbove(shedFrom)},
		{Name: "envoy.overload_actions.reduce_timeouts", Triggers: rising, TypedConfig: pack(idle)},
		{Name: "envoy.overload_actions.reset_high_memory_stream", Triggers: rising},
		{Name: "envoy.overload_actions.stop_accepting_requests", Triggers: heapAbove(refuseFrom)},
		{Name: "envoy.overload_actions.reject_incoming_connections", Triggers: heapAbove(refuseFrom)},
	}
	return manager
}

func resourceMonitor(name string, config proto.Message) *overloadv3.ResourceMonitor {
	return &overloadv3.ResourceMonitor{Name: name, ConfigType: &overloadv3.ResourceMonitor_TypedConfig{TypedConfig: pack(config)}}
}

func heapAbove(share float64) []*overloadv3.Trigger {
	return []*overloadv3.Trigger{{Name: heapMonitor, TriggerOneof: &overloadv3.Trigger_Threshold{Threshold: &overloadv3.ThresholdTrigger{Value: share}}}}
}
