package render

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	commondnsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/clusters/common/dns/v3"
	dnsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/clusters/dns/v3"
	upstreamhttpv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/upstreams/http/v3"
)

const dnsRefresh = 2 * time.Second

// A Server is where Envoy finds xDS.
type Server struct {
	Host string // an IP address, or a DNS name that may have many
	Port uint16
}

// serverName ends in a label that is no number, so a mistyped IP address is no name.
var serverName = regexp.MustCompile(`^([a-z0-9_][a-z0-9_-]{0,62}\.)*[a-z_][a-z0-9_-]{0,62}\.?$`)

// ParseServers reads a list of HOST:PORT with commas between, and drops repeats.
func ParseServers(list string) ([]Server, error) {
	var servers []Server
	for text := range strings.SplitSeq(list, ",") {
		host, portText, _ := net.SplitHostPort(strings.TrimSpace(text))
		port, err := strconv.ParseUint(portText, 10, 16)
		s := Server{strings.ToLower(host), uint16(port)}
		if s.Host == "localhost" {
			s.Host = "127.0.0.1"
		}
		if err != nil || !s.isValid() {
			return nil, fmt.Errorf("%q is not an IP address or a DNS name, and a port, to connect to", text)
		}
		if !slices.Contains(servers, s) {
			servers = append(servers, s)
		}
	}
	return servers, nil
}

func (s Server) String() string { return net.JoinHostPort(s.Host, strconv.Itoa(int(s.Port))) }

// ip is zero for a name.
func (s Server) ip() netip.Addr {
	ip, _ := netip.ParseAddr(s.Host)
	return ip
}

func (s Server) isName() bool { return !s.ip().IsValid() }

func (s Server) isValid() bool {
	return s.Port != 0 && !s.ip().IsUnspecified() && (!s.isName() || serverName.MatchString(s.Host))
}

func (b Bootstrap) validateXDS() error {
	switch {
	case len(b.XDS) == 0 && b.XDSSocket == "":
		return errors.New("the xDS address is missing")
	case (b.TLSDir == "") != (b.SDSDir == ""):
		return errors.New("--sds-dir goes with --tls-dir")
	}
	for _, s := range b.XDS {
		switch {
		case !s.isValid():
			return fmt.Errorf("the xDS address %s is not one to connect to", s)
		case b.TLSDir == "" && !b.Insecure && !s.ip().IsLoopback():
			return fmt.Errorf("xDS carries private keys, so without TLS it runs only on loopback, and %s is not a loopback address; "+
				"give --tls-dir, or --insecure-plaintext if the network is protected in some other way", s.Host)
		}
	}
	return nil
}

// xdsCluster relies on Envoy's round robin, which starts at a random server and gives
// each new stream the next. So Envoys with one bootstrap spread out, and none tries the
// server that has just failed it while there is another.
func (b Bootstrap) xdsCluster() *clusterv3.Cluster {
	return b.serversCluster(xdsCluster, new(upstreamhttpv3.HttpProtocolOptions))
}

// serversCluster returns a cluster of the shards or routers.
func (b Bootstrap) serversCluster(name string, options *upstreamhttpv3.HttpProtocolOptions) *clusterv3.Cluster {
	addresses := make([]*corev3.Address, len(b.XDS))
	for i, s := range b.XDS {
		addresses[i] = &corev3.Address{Address: &corev3.Address_SocketAddress{SocketAddress: &corev3.SocketAddress{
			Address:       s.Host,
			PortSpecifier: &corev3.SocketAddress_PortValue{PortValue: uint32(s.Port)},
		}}}
	}
	if b.XDSSocket != "" {
		addresses = append(addresses, pipe(b.XDSSocket))
	}
	cluster := &clusterv3.Cluster{
		Name:                 name,
		ClusterDiscoveryType: &clusterv3.Cluster_Type{Type: clusterv3.Cluster_STATIC},
		ConnectTimeout:       duration(time.Second),
		LoadAssignment:       loadAssignment(name, addresses...),
		TypedExtensionProtocolOptions: upstreamProtocol(options, &upstreamhttpv3.HttpProtocolOptions_ExplicitHttpConfig{
			ProtocolConfig: &upstreamhttpv3.HttpProtocolOptions_ExplicitHttpConfig_Http2ProtocolOptions{
				Http2ProtocolOptions: &corev3.Http2ProtocolOptions{
					ConnectionKeepalive: &corev3.KeepaliveSettings{Interval: duration(PingInterval), Timeout: duration(pingTimeout)},
				},
			},
		}),
	}
	if slices.ContainsFunc(b.XDS, Server.isName) {
		// This is STRICT_DNS, in the form whose settings are not deprecated.
		cluster.ClusterDiscoveryType = &clusterv3.Cluster_ClusterType{ClusterType: &clusterv3.Cluster_CustomClusterType{
			Name: "envoy.cluster.dns",
			TypedConfig: pack(&dnsv3.DnsCluster{
				DnsRefreshRate:  duration(dnsRefresh),
				DnsLookupFamily: commondnsv3.DnsLookupFamily_V4_PREFERRED, // both families would list a server twice
			}),
		}}
	}
	if b.TLSDir != "" {
		cluster.TransportSocket = tlsSocket(b.xdsTLS())
	}
	return cluster
}
