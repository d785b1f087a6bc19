package render

import (
	"errors"
	"flag"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"testing"
	"time"

	bootstrapv3 "github.com/envoyproxy/go-control-plane/envoy/config/bootstrap/v3"
	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/site/origin"
	"github.com/shingle-proxy/shingle/internal/site/siteconfig"
)

var (
	sitesFlag = flag.Int("sites", 6000, "how many sites to generate for Envoy")
	seedFlag  = flag.Uint64("seed", 1, "the seed of those sites")
)

// A judge is a real Envoy that is sent one resource at a time, and gives its verdict.
type judge struct {
	discoveryv3.UnimplementedAggregatedDiscoveryServiceServer
	t         *testing.T
	responses chan *discoveryv3.DeltaDiscoveryResponse
	requests  chan *discoveryv3.DeltaDiscoveryRequest
	begun     map[string]bool // the types that Envoy has asked for
	nonce     int
	clusters  []string // those that it holds
}

func newJudge(t *testing.T, changes ...func(*bootstrapv3.Bootstrap)) *judge {
	t.Helper()
	j := &judge{
		t: t, begun: make(map[string]bool),
		responses: make(chan *discoveryv3.DeltaDiscoveryResponse, 1), requests: make(chan *discoveryv3.DeltaDiscoveryRequest),
	}
	l, err := net.Listen("tcp", anyPort.String())
	must(t, err)
	server := grpc.NewServer(grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: PingInterval / 2, PermitWithoutStream: true}))
	discoveryv3.RegisterAggregatedDiscoveryServiceServer(server, j)
	go server.Serve(l) //nolint:errcheck // it ends with the test
	t.Cleanup(server.Stop)
	startEnvoy(t, bootstrapFor(t, l.Addr().String()), changes...)

	s := settings
	s.HTTPS, s.Tables = anyPort, 1
	must(t, j.send(ClusterType, nil))
	must(t, j.send(ListenerType, map[string]*Resource{HTTPSListener: Listeners(s, Plan{})[HTTPSListener]}))
	must(t, j.send(ScopeType, map[string]*Resource{"site": Scope("site")}))
	return j
}

func (j *judge) DeltaAggregatedResources(stream discoveryv3.AggregatedDiscoveryService_DeltaAggregatedResourcesServer) error {
	done := stream.Context().Done()
	go func() {
		for req, err := stream.Recv(); err == nil; req, err = stream.Recv() {
			select {
			case j.requests <- req:
			case <-done:
			}
		}
	}()
	for {
		select {
		case resp := <-j.responses:
			if err := stream.Send(resp); err != nil {
				return err
			}
		case <-done:
			return nil
		}
	}
}

func (j *judge) receive() *discoveryv3.DeltaDiscoveryRequest {
	j.t.Helper()
	select {
	case req := <-j.requests:
		j.begun[req.GetTypeUrl()] = true
		return req
	case <-time.After(patience):
		j.t.Fatal("Envoy has gone silent")
		return nil
	}
}

// send returns Envoy's reason if it rejects the change.
func (j *judge) send(typeURL string, resources map[string]*Resource, removed ...string) error {
	j.t.Helper()
	for !j.begun[typeURL] {
		j.receive()
	}
	j.nonce++
	nonce := strconv.Itoa(j.nonce)
	resp := &discoveryv3.DeltaDiscoveryResponse{TypeUrl: typeURL, Nonce: nonce, RemovedResources: removed}
	for name, r := range resources {
		resp.Resources = append(resp.Resources, &discoveryv3.Resource{Name: name, Version: nonce, Resource: r.Named(name)})
	}
	j.responses <- resp
	for {
		switch req := j.receive(); {
		case req.GetResponseNonce() != nonce:
		case req.GetErrorDetail() != nil:
			return errors.New(req.GetErrorDetail().GetMessage())
		default:
			return nil
		}
	}
}

// try gives Envoy a site in place of the last.
func (j *judge) try(site *Site) error {
	j.t.Helper()
	if len(site.Clusters) > 0 {
		must(j.t, j.send(ClusterType, nil, j.clusters...))
		clusters := make(map[string]*Resource)
		j.clusters = nil
		for _, c := range site.Clusters {
			clusters[c.Name], j.clusters = c.Resource, append(j.clusters, c.Name)
		}
		if err := j.send(ClusterType, clusters); err != nil {
			return err
		}
	}
	return j.send(TableType, map[string]*Resource{"site": site.Table})
}

// locate gives each name one address, several, none or no answer. Names share addresses.
func (g *generator) locate(config *shinglev1.SiteConfig) Network {
	one, two := netip.MustParseAddr("127.0.0.1"), netip.IPv6Loopback()
	choices, first := [][]netip.Addr{nil, {}, {one}, {one, two}}, g.IntN(4)
	network := Network{Addresses: make(map[string][]netip.Addr)}
	for _, e := range origin.Endpoints(config) {
		network.Addresses[e.Host()] = choices[(first+len(e.Name))%len(choices)]
		if e.Name == "" {
			network.Addresses[e.Host()] = []netip.Addr{e.Addr}
		}
	}
	return network
}

func TestEnvoyAcceptsEverySiteThatIsValid(t *testing.T) {
	t.Parallel()
	// With half the real limit, to show that the bound on regexes has room to spare.
	j := newJudge(t, func(b *bootstrapv3.Bootstrap) {
		b.GetLayeredRuntime().GetLayers()[0].GetStaticLayer().Fields["re2.max_program_size.error_level"] = structpb.NewNumberValue(maxRegexProgram / 2)
	})
	g := newGenerator(t, *seedFlag)
	passed, rejected := 0, 0
	for range *sitesFlag {
		config := g.site()
		if siteconfig.Validate(config, origin.Policy{Allow: origin.Loopback()}) != nil {
			continue
		}
		passed++
		if again := proto.CloneOf(config); siteconfig.Validate(again, origin.Policy{Allow: origin.Loopback()}) != nil || !proto.Equal(again, config) {
			t.Fatalf("a second validation refuses or changes %.2000v", config)
		}
		site := NewSite(config, g.locate(config))
		if site.Linger < minLinger || site.Linger > MaxLinger {
			t.Fatalf("a linger of %v for %.2000v", site.Linger, config)
		}
		if err := j.try(site); err != nil {
			t.Errorf("Envoy says %.300v\nof %.1500v", err, config)
			rejected++
			if rejected == 10 {
				t.FailNow()
			}
		}
	}
	t.Logf("%d of %d sites were valid", passed, *sitesFlag)
	if passed < *sitesFlag/3 || passed > *sitesFlag*4/5 {
		t.Error("that leaves too few on one side of the rules")
	}
}

// This shows that the test above can fail, and that validation refuses for good reason.
func TestEnvoyRejectsWhatValidationKeepsFromIt(t *testing.T) {
	t.Parallel()
	j := newJudge(t)
	for reason, text := range map[string]string{
		"program size": `routes {match {regex: "[a-z0-9-]{400}"} respond {}}`,
		"body size":    `routes {respond {body: "` + strings.Repeat("b", 4097) + `"}}`,
		"host headers": `routes {respond {}} request_headers {set {key: "host" value: "a"}}`,
		"trusted CA":   `origins {key: "a" value {url: "https://app.test" tls {ca_pem: "roots"}}}`,
	} {
		config := parseSite(t, text)
		if err := j.try(NewSite(config, Network{})); err == nil || !strings.Contains(err.Error(), reason) {
			t.Errorf("%.80s: Envoy says %v, want %q", text, err, reason)
		}
		if siteconfig.Validate(config, origin.Policy{}) == nil {
			t.Errorf("%.80s is valid", text)
		}
	}
}

func TestEnvoyAcceptsTheLongestHeaderValue(t *testing.T) {
	t.Parallel()
	// Of all text, this grows the most on being made literal.
	config := parseSite(t, `routes {respond {}} response_headers {set {key: "a" value: "`+strings.Repeat("_METADATA(", 409)+`%%%%%%"}}`)
	must(t, newJudge(t).try(NewSite(config, Network{})))
}
