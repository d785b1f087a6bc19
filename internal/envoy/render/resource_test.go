package render

import (
	"bytes"
	"maps"
	"net/netip"
	"reflect"
	"testing"

	bootstrapv3 "github.com/envoyproxy/go-control-plane/envoy/config/bootstrap/v3"
	tlsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/shingle-proxy/shingle/internal/certs"
)

var (
	settings = Settings{
		HTTPS:           netip.MustParseAddrPort("[::1]:8443"),
		HTTP:            netip.MustParseAddrPort("127.0.0.1:8080"),
		PublicHTTPSPort: 8443,
		Tables:          5,
		Budget:          DefaultBudget,
		IdleTimeout:     DefaultIdleTimeout,
	}
	bundle = certs.Bundle{Leaf: []byte("leaf"), Intermediates: [][]byte{[]byte("intermediate")}, Key: certs.Key("key")}
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// validate applies Envoy's rules to m, and to the messages packed inside it.
func validate(t *testing.T, m proto.Message) {
	t.Helper()
	must(t, protorange.Range(m.ProtoReflect(), func(path protopath.Values) error {
		if inner, ok := path.Index(-1).Value.Interface().(protoreflect.Message); ok {
			if v, ok := inner.Interface().(interface{ ValidateAll() error }); ok {
				return v.ValidateAll()
			}
		}
		return nil
	}))
}

type named interface {
	proto.Message
	GetName() string
}

// decode returns a resource as Envoy would have it, and checks that it is valid.
func decode[M named](t *testing.T, r *Resource, name string) M {
	t.Helper()
	m, err := r.Named(name).UnmarshalNew()
	must(t, err)
	validate(t, m)
	if got := m.(M).GetName(); got != name {
		t.Errorf("the name is %q, want %q", got, name)
	}
	return m.(M)
}

func everyResource() map[string]*Resource {
	site := NewSite(fullSite(), Network{Addresses: map[string][]netip.Addr{"app.test": {netip.MustParseAddr("192.0.2.1"), netip.MustParseAddr("2001:db8::1")}}})
	resources := Listeners(settings, Plan{})
	maps.Copy(resources, map[string]*Resource{
		"b0": Bucket, "b0/*": Generation(1), "b0/shop.test": Stub("site", OnlyHTTPS, NewLabel("acme", 1, "", map[string]string{"a": "1", "b": "2"})),
		"site": site.Table, "scope": Scope("site"), "shop.test": Secret(bundle), EntryTable: Entry, "misses": Misses(1),
	})
	for _, c := range site.Clusters {
		resources[c.Name] = c.Resource
	}
	return resources
}

func TestResourcesAreValidAndDeterministic(t *testing.T) {
	first := everyResource()
	for name, r := range first {
		decode[named](t, r, name)
	}
	for range 20 {
		for name, r := range everyResource() {
			if r.Hash != first[name].Hash || !proto.Equal(r.Named(name), first[name].Named(name)) {
				t.Fatalf("%s rendered in two ways", name)
			}
		}
	}
}

func TestSecretHoldsTheBundle(t *testing.T) {
	c := decode[*tlsv3.Secret](t, Secret(bundle), "Shop.test").GetTlsCertificate()
	if !bytes.Equal(c.GetCertificateChain().GetInlineBytes(), bundle.ChainPEM()) || !bytes.Equal(c.GetPrivateKey().GetInlineBytes(), bundle.KeyPEM()) {
		t.Errorf("got %v", c)
	}
}

func TestBootstrapIsValidAndCarriesItsSettings(t *testing.T) {
	plain := Settings{HTTPS: settings.HTTPS, PublicHTTPSPort: 443, Tables: MaxTables, Budget: MinBudget, IdleTimeout: MinIdleTimeout}
	for _, want := range []Settings{settings, plain, everySetting()} {
		file, err := Bootstrap{NodeID: "edge", XDS: []Server{{"127.0.0.1", 7701}}, OriginRoots: DefaultOriginRoots, Settings: want}.JSON()
		must(t, err)
		config := new(bootstrapv3.Bootstrap)
		must(t, protojson.Unmarshal(file, config))
		validate(t, config)
		want.MaxRequests, want.Extended = DefaultMaxConnections, true
		if got, err := ParseSettings(config.GetNode().GetMetadata()); !reflect.DeepEqual(got, want) || err != nil {
			t.Errorf("got %+v, %v; want %+v", got, err, want)
		}
	}
}
