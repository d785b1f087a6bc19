package render

import (
	"strings"
	"time"

	accesslogv3 "github.com/envoyproxy/go-control-plane/envoy/config/accesslog/v3"
	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	metricsv3 "github.com/envoyproxy/go-control-plane/envoy/config/metrics/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	otelv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/access_loggers/open_telemetry/v3"
	statsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/access_loggers/stats/v3"
	upstreamhttpv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/upstreams/http/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	commonv1 "go.opentelemetry.io/proto/otlp/common/v1"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

// How often Envoy may send its counters. It gathers them on the thread that loads cold names.
const (
	DefaultUsageInterval = 10 * time.Second
	MinUsageInterval     = 200 * time.Millisecond
	MaxUsageInterval     = time.Minute
)

// Each tenant's counters are named "billed.requests.account.acme/0123456789abcdef" and the like.
const (
	BilledScope = "billed"
	AccountTag  = "account"

	RequestsCounter = "requests"
	BytesInCounter  = "bytes_in"
	BytesOutCounter = "bytes_out"

	// MaxBilledCounters is enough for 100,000 tenants. They are never evicted, as Envoy would lose what a
	// counter had gained since it was last sent.
	MaxBilledCounters = 3 * 100_000

	// InstanceGauge is the xxhash of Envoy's instance, which is the version of its lifeline's answer.
	// A hot restart does not pass it on.
	InstanceGauge = "cluster." + InstanceCluster + ".version"
	// ReportedCounter rises with each report, as it has the bytes of those before.
	ReportedCounter = "cluster." + usageCluster + ".upstream_cx_tx_bytes_total"
	// usageCluster is the static cluster that takes Envoy's reports. Package envoyproc knows its name, and the scope's.
	usageCluster = "shingle-usage"
)

// account is "-" for a request that has reached no domain.
const account = "%DYNAMIC_METADATA(shingle:account)%"

// DetailLine is sent for each request. directory.lua notes the domain together with its route table.
// It has no text of a visitor's or an origin's, as one that was not UTF-8 would spoil every line sent with it.
// So Envoy's account of the response is cut before it can quote a certificate.
var DetailLine = strings.Join([]string{
	account, "%DYNAMIC_METADATA(shingle:domain)%", "%UPSTREAM_CLUSTER_RAW%", "%RESPONSE_CODE%", "%BYTES_RECEIVED%", "%BYTES_SENT%",
	"%COMMON_DURATION(DS_RX_BEG:DS_TX_BEG:ms)%", `%COALESCE({"operators":["RESPONSE_CODE_DETAILS"]}):76%`,
}, " ")

// usageLoggers count each request in Envoy, and send its details.
func usageLoggers() []*accesslogv3.AccessLog {
	stat := func(name string) *statsv3.Config_Stat {
		return &statsv3.Config_Stat{Name: name, Tags: []*statsv3.Config_Tag{{Name: AccountTag, ValueFormat: account}}}
	}
	counters := &statsv3.Config{
		// Every filter chain has the same counters, which also outlast a change of the listener.
		StatsScope: &typev3.Scope{Prefix: BilledScope, SharingName: BilledScope, MaxCounters: wrapperspb.UInt32(MaxBilledCounters)},
		Counters: []*statsv3.Config_Counter{
			{Stat: stat(RequestsCounter), ValueFixed: wrapperspb.UInt64(1)},
			{Stat: stat(BytesInCounter), ValueFormat: "%BYTES_RECEIVED%"},
			{Stat: stat(BytesOutCounter), ValueFormat: "%BYTES_SENT%"},
		},
	}
	details := &otelv3.OpenTelemetryAccessLogConfig{
		LogName: "usage", GrpcService: usageService(), DisableBuiltinLabels: true,
		Body: &commonv1.AnyValue{Value: &commonv1.AnyValue_StringValue{StringValue: DetailLine}},
	}
	return []*accesslogv3.AccessLog{
		{Name: "counters", ConfigType: &accesslogv3.AccessLog_TypedConfig{TypedConfig: pack(counters)}},
		{Name: "details", ConfigType: &accesslogv3.AccessLog_TypedConfig{TypedConfig: pack(details)}},
	}
}

func usageService() *corev3.GrpcService {
	return &corev3.GrpcService{TargetSpecifier: &corev3.GrpcService_EnvoyGrpc_{EnvoyGrpc: &corev3.GrpcService_EnvoyGrpc{ClusterName: usageCluster}}}
}

// usageSink sends all of Envoy's stats in one message, so a counter that is missing from it has gone.
func usageSink() *metricsv3.StatsSink {
	return &metricsv3.StatsSink{Name: "usage", ConfigType: &metricsv3.StatsSink_TypedConfig{TypedConfig: pack(&metricsv3.MetricsServiceConfig{
		GrpcService: usageService(), TransportApiVersion: corev3.ApiVersion_V3, HistogramEmitMode: metricsv3.HistogramEmitMode_SUMMARY,
	})}}
}

// usageCluster tries another server only if the first cannot have had a report, as details would otherwise count twice.
func (b Bootstrap) usageCluster() *clusterv3.Cluster {
	cluster := b.serversCluster(usageCluster, &upstreamhttpv3.HttpProtocolOptions{RetryPolicy: &routev3.RetryPolicy{
		RetryOn: "connect-failure,refused-stream", NumRetries: wrapperspb.UInt32(challengeRetries),
		RetryHostPredicate: untriedHosts(), HostSelectionRetryMaxAttempts: challengeRetries,
	}})
	cluster.CircuitBreakers = &clusterv3.CircuitBreakers{Thresholds: []*clusterv3.CircuitBreakers_Thresholds{{MaxRetries: wrapperspb.UInt32(1024)}}}
	return cluster
}
