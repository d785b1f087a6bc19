package render

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"net/netip"
	"slices"
	"time"

	internalv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/bootstrap/internal_listener/v3"

	bootstrapv3 "github.com/envoyproxy/go-control-plane/envoy/config/bootstrap/v3"
	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	metricsv3 "github.com/envoyproxy/go-control-plane/envoy/config/metrics/v3"
	tlsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"
)

const (
	// PingInterval is how often Envoy checks that its xDS connection is alive. The
	// server has to permit it.
	PingInterval = 2 * time.Second
	pingTimeout  = 3 * time.Second

	// DefaultOriginRoots is where Envoy's official image keeps its trusted roots.
	DefaultOriginRoots = "/etc/ssl/certs/ca-certificates.crt"

	// maxRegexProgram is the size of the largest RE2 program that Envoy will accept.
	maxRegexProgram = 1000

	// DefaultMaxConnections needs a limit on open files well above it.
	DefaultMaxConnections = 100_000

	xdsCluster = "shingle"
	// rootsSecret lets a cluster trust the roots of Envoy's machine without knowing
	// their path, so that one cluster serves every Envoy.
	rootsSecret = "origin-roots"
	// certificateStats starts the expiry gauge that Envoy keeps for each name. With a
	// final dot, Envoy takes a shortcut in matching that misses these.
	certificateStats = "listener.https.on_demand_secret.ssl.certificate"
)

// A Bootstrap is the static configuration of an Envoy that Shingle serves.
type Bootstrap struct {
	NodeID string
	// XDS are the shards or routers, which Envoy tries in turn.
	XDS []Server
	// TLSDir has Envoy's identity, for mutual TLS with them, and SDSDir the files of
	// [Bootstrap.SDSFiles]. Both are on Envoy's machine. Without them it is plaintext.
	TLSDir, SDSDir string
	// Insecure lets plaintext leave that machine.
	Insecure bool
	// Admin is the address of Envoy's admin interface. There is none if it is zero.
	Admin netip.AddrPort
	// Metrics is where Prometheus reads Envoy's stats, unless it is zero. It needs an admin interface.
	Metrics netip.AddrPort
	// XDSSocket and AdminSocket are Unix sockets that take the place of XDS and Admin.
	// Unlike loopback, they can be kept from the machine's other users.
	XDSSocket, AdminSocket string
	// OriginRoots is the file, on Envoy's machine, of the roots that verify origins.
	OriginRoots string
	// MaxConnections bounds the connections to each of the HTTPS and HTTP ports. Zero is the default.
	MaxConnections uint32
	// MaxMemory is the heap, in bytes, that Envoy sheds load to stay within. Zero is no bound.
	MaxMemory int64
	// Settings are passed on as they are, but for Movable, Extended and MaxRequests, which follow from the rest.
	Settings Settings
}

// JSON returns the file for Envoy's --config-path.
func (b Bootstrap) JSON() ([]byte, error) {
	switch {
	case b.NodeID == "":
		return nil, errors.New("the node id is missing")
	case b.OriginRoots == "":
		return nil, errors.New("the file of the origins' roots is missing")
	case b.MaxMemory != 0 && b.MaxMemory < b.Settings.Budget+MemoryOverBudget:
		return nil, errors.New("the memory that Envoy may use must be at least 128MiB more than its budget")
	}
	if err := b.Settings.Validate(); err != nil {
		return nil, err
	}
	for _, a := range []netip.AddrPort{b.Settings.HTTPS, b.Settings.HTTP, b.Settings.Health} {
		if collide(a, b.Admin) {
			return nil, errors.New("the admin address needs a port of its own")
		}
	}
	if err := cmp.Or(b.validateXDS(), b.validateMetrics()); err != nil {
		return nil, err
	}
	b.Settings.Movable = len(b.XDS) > 1 || slices.ContainsFunc(b.XDS, Server.isName)
	b.Settings.Extended = true
	b.Settings.MaxRequests = b.maxRequests()
	return marshalJSON(b.config())
}

func marshalJSON(m proto.Message) ([]byte, error) {
	compact, err := protojson.MarshalOptions{UseProtoNames: true}.Marshal(m)
	if err != nil {
		return nil, err
	}
	var text bytes.Buffer // protojson's own spacing changes from build to build
	err = json.Indent(&text, compact, "", "  ")
	return append(text.Bytes(), '\n'), err
}

func (b Bootstrap) config() *bootstrapv3.Bootstrap {
	connections := structpb.NewNumberValue(float64(cmp.Or(b.MaxConnections, DefaultMaxConnections)))
	config := &bootstrapv3.Bootstrap{
		Node: &corev3.Node{Id: b.NodeID, Cluster: "shingle", Metadata: b.Settings.Metadata()},
		StaticResources: &bootstrapv3.Bootstrap_StaticResources{
			Clusters: []*clusterv3.Cluster{b.xdsCluster(), b.challengeCluster(), b.lifelineServers()},
			Secrets: []*tlsv3.Secret{{
				Name: rootsSecret,
				Type: &tlsv3.Secret_ValidationContext{ValidationContext: &tlsv3.CertificateValidationContext{
					TrustedCa: &corev3.DataSource{Specifier: &corev3.DataSource_Filename{Filename: b.OriginRoots}},
				}},
			}},
		},
		BootstrapExtensions: []*corev3.TypedExtensionConfig{{Name: "envoy.bootstrap.internal_listener", TypedConfig: pack(new(internalv3.InternalListener))}},
		DynamicResources:    &bootstrapv3.Bootstrap_DynamicResources{AdsConfig: deltaSource(xdsCluster), CdsConfig: ads(), LdsConfig: ads()},

		// Stats for each name, table and origin would cost more than the things
		// themselves, as would a cluster on a worker that never uses it.
		StatsConfig: &metricsv3.StatsConfig{StatsMatcher: excludeStats(
			"sds.", certificateStats, "vhost.", "http.https.rds.", "http.http.rds.", "http.pages.rds.", "cluster."+clusterPrefix,
		)},
		DeferredStatOptions: &bootstrapv3.Bootstrap_DeferredStatOptions{EnableDeferredCreationStats: true},
		ClusterManager:      &bootstrapv3.ClusterManager{EnableDeferredClusterCreation: true},

		LayeredRuntime: &bootstrapv3.LayeredRuntime{Layers: []*bootstrapv3.RuntimeLayer{{
			Name: "shingle",
			LayerSpecifier: &bootstrapv3.RuntimeLayer_StaticLayer{StaticLayer: &structpb.Struct{Fields: map[string]*structpb.Value{
				"re2.max_program_size.error_level": structpb.NewNumberValue(maxRegexProgram),
				"re2.max_program_size.warn_level":  structpb.NewNumberValue(maxRegexProgram),

				// Without this, QUIC ignores the fleet's ticket keys.
				"envoy.reloadable_features.quic_session_ticket_support": structpb.NewBoolValue(true),

				connectionLimit(HTTPSListener):    connections,
				connectionLimit(httpListenerName): connections,
			}}},
		}}},

		OverloadManager: overloadManager(b.MaxMemory),
	}
	if b.Admin.IsValid() {
		config.Admin = &bootstrapv3.Admin{Address: address(b.Admin)}
	} else if b.AdminSocket != "" {
		config.Admin = &bootstrapv3.Admin{Address: pipe(b.AdminSocket)}
	}
	static := config.GetStaticResources()
	if interval := b.Settings.UsageInterval; interval != 0 {
		config.StatsSinks, config.StatsFlushInterval = []*metricsv3.StatsSink{usageSink()}, duration(interval)
		static.Clusters = append(static.Clusters, b.usageCluster())
	}
	if b.Metrics.IsValid() {
		static.Listeners = append(static.Listeners, metricsListener(b.Metrics))
		static.Clusters = append(static.Clusters, adminCluster(config.GetAdmin().GetAddress()))
	}
	return config
}

func pipe(path string) *corev3.Address {
	return &corev3.Address{Address: &corev3.Address_Pipe{Pipe: &corev3.Pipe{Path: path}}}
}

func connectionLimit(listener string) string {
	return "envoy.resource_limits.listener." + listener + ".connection_limit"
}

// deltaSource is a delta xDS stream to a static cluster.
func deltaSource(cluster string) *corev3.ApiConfigSource {
	return &corev3.ApiConfigSource{
		ApiType:                   corev3.ApiConfigSource_DELTA_GRPC,
		TransportApiVersion:       corev3.ApiVersion_V3,
		SetNodeOnFirstMessageOnly: true,
		GrpcServices: []*corev3.GrpcService{{TargetSpecifier: &corev3.GrpcService_EnvoyGrpc_{EnvoyGrpc: &corev3.GrpcService_EnvoyGrpc{
			ClusterName: cluster,
			// No new name loads without the stream, and by default Envoy would
			// stay away for many seconds after a short outage.
			RetryPolicy: &corev3.RetryPolicy{RetryBackOff: &corev3.BackoffStrategy{
				BaseInterval: duration(50 * time.Millisecond),
				MaxInterval:  duration(500 * time.Millisecond),
			}},
		}}}},
	}
}

func excludeStats(prefixes ...string) *metricsv3.StatsMatcher {
	list := new(matcherv3.ListStringMatcher)
	for _, prefix := range prefixes {
		list.Patterns = append(list.Patterns, matchStart(prefix))
	}
	return &metricsv3.StatsMatcher{StatsMatcher: &metricsv3.StatsMatcher_ExclusionList{ExclusionList: list}}
}
