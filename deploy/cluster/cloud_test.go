//go:build cluster

package cluster

import (
	"net"
	"net/http"
	"net/http/httputil"
	"net/netip"
	"net/url"
	"strings"
	"testing"

	"github.com/miekg/dns"
	"google.golang.org/protobuf/encoding/protojson"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/testkit/acmetest"
	"github.com/shingle-proxy/shingle/internal/testkit/dnstest"
)

// The example's etcd, CA, collector and public DNS are the test's own servers.
func TestCloudExample(t *testing.T) {
	t.Parallel()
	const domain, caName = "shop.acme.test", "example.com" // the name in the test CA's own certificate
	r, world := newRelease(t, thisVersion, "cloud"), dnstest.New(t)
	serveDNS(t, "127.0.0.1:5300", world) // where the Corefile forwards to
	for _, name := range []string{"*.platform.example", "*.edge.platform.example", "otel-collector.monitoring", caName} {
		world.Set(name, "A "+nodeIP)
	}
	collector := must(serverAt("4318", http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})))(t)
	collector.Start()
	t.Cleanup(collector.Close)

	ca := acmetest.New(t, acmetest.Config{DNS: world.Addr, RequireEAB: true})
	directory := must(url.Parse(ca.Directory))(t)
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: directory.Scheme, Host: directory.Host})
	proxy.Transport = ca.Client.Transport
	front := must(serverAt("443", proxy))(t)
	front.StartTLS()
	t.Cleanup(front.Close)
	r.kubectl(t, "create secret generic acme --from-file=ca.crt="+ca.TLSRootFile+" --from-literal=key="+ca.EABKey)

	r.provideEtcd(t)
	r.settings = []string{
		"etcd.endpoints={https://" + strings.Replace(r.etcd.addr, nodeIP, "etcd-0.platform.example", 1) + "}",
		"acme.agreeTerms=true", "acme.directory=https://" + caName + directory.Path, "acme.caSecret=acme", "acme.eab.secret=acme", "acme.eab.keyID=" + ca.EABKeyID,
	}
	r.install(t)
	zone := r.address(t, "shingle-dns") + ":53"
	world.Delegate("acme.platform.example", serveDNS(t, "127.0.0.1:5301", dns.HandlerFunc(func(w dns.ResponseWriter, question *dns.Msg) {
		answer, _, err := (&dns.Client{Net: w.LocalAddr().Network()}).Exchange(question, zone)
		if err == nil {
			_ = w.WriteMsg(answer) // whoever has no answer asks again
		}
	})))

	// The name leads nowhere, so only DNS-01 can get it a certificate.
	world.Set(domain, "TXT parked")
	r.shingle(t, "domain add "+domain+" --site acme/web")
	var d shinglev1.Domain
	check(t, protojson.Unmarshal([]byte(r.shingle(t, "domain get "+domain+" -o json")), &d))
	for _, record := range d.GetDnsRecords() {
		if record.GetPurpose() != shinglev1.DnsRecord_TRAFFIC {
			world.Set(record.GetName(), record.GetType()+" "+record.GetValue())
		}
	}
	r.shingle(t, "domain check "+domain)

	const behind = "203.0.113.9"
	v := visitor{addr: r.address(t, "shingle-envoy") + ":443", roots: ca.Roots, proxyHeader: "PROXY TCP4 " + behind + " 192.0.2.1 50000 443\r\n"}
	var told string
	eventually(t, func() (err error) {
		told, err = v.visit(domain)
		return err
	})
	if told != behind {
		t.Errorf("the origin is told that the visitor is %s, want %s", told, behind)
	}
	v.proxyHeader = ""
	if _, err := v.visit(domain); err == nil {
		t.Error("a visit with no PROXY header is served")
	}
}

// serveDNS answers by UDP and TCP until the test ends.
func serveDNS(t *testing.T, addr string, handler dns.Handler) netip.AddrPort {
	t.Helper()
	udp, tcp := must(net.ListenPacket("udp", addr))(t), must(net.Listen("tcp", addr))(t)
	go dns.ActivateAndServe(nil, udp, handler) //nolint:errcheck // it ends with its socket
	go dns.ActivateAndServe(tcp, nil, handler) //nolint:errcheck // the same
	t.Cleanup(func() {
		udp.Close()
		tcp.Close()
	})
	return netip.MustParseAddrPort(addr)
}
