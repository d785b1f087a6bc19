package render

import (
	"fmt"
	"strings"
	"testing"

	bootstrapv3 "github.com/envoyproxy/go-control-plane/envoy/config/bootstrap/v3"
	"google.golang.org/protobuf/encoding/protojson"
)

func TestParseServers(t *testing.T) {
	got, err := ParseServers("localhost:1, [::1]:2,Shards.internal.:3,127.0.0.1:1")
	if want := "[127.0.0.1:1 [::1]:2 shards.internal.:3]"; fmt.Sprint(got) != want || err != nil {
		t.Errorf("got %v, %v; want %s", got, err, want)
	}
	for _, text := range []string{"", "shards", ":1", "0.0.0.0:1", "[::]:1", "a:0", "a:65536", "a:1,", "10.0.0.256:1", "a b:1", "https://a:1"} {
		if got, err := ParseServers(text); err == nil {
			t.Errorf("%q: got %v", text, got)
		}
	}
}

func bootstrapFor(t *testing.T, list string) Bootstrap {
	t.Helper()
	servers, err := ParseServers(list)
	must(t, err)
	return Bootstrap{NodeID: "edge", XDS: servers, OriginRoots: DefaultOriginRoots, Settings: settings}
}

func parseBootstrap(t *testing.T, b Bootstrap) *bootstrapv3.Bootstrap {
	t.Helper()
	file, err := b.JSON()
	must(t, err)
	config := new(bootstrapv3.Bootstrap)
	must(t, protojson.Unmarshal(file, config))
	validate(t, config)
	return config
}

func TestAnEnvoyIsMovableIfItHasSomewhereElseToGo(t *testing.T) {
	for list, want := range map[string]bool{"127.0.0.1:1": false, "localhost:1,127.0.0.1:1": false, "127.0.0.1:1,127.0.0.1:2": true, "shards.test:1": true} {
		b := bootstrapFor(t, list)
		b.Insecure = true
		if got, err := ParseSettings(parseBootstrap(t, b).GetNode().GetMetadata()); got.Movable != want || err != nil {
			t.Errorf("%s: got %+v, %v", list, got, err)
		}
	}
}

func TestPlaintextXDSKeepsToLoopback(t *testing.T) {
	for list, host := range map[string]string{"127.0.0.1:1,192.0.2.1:1": "192.0.2.1", "shards.test:1": "shards.test"} {
		b := bootstrapFor(t, list)
		if _, err := b.JSON(); err == nil || !strings.Contains(err.Error(), host+" is not a loopback address; give --tls-dir, or --insecure-plaintext") {
			t.Errorf("%s: got error %v", list, err)
		}
		b.TLSDir, b.SDSDir = "/tls", "/sds"
		parseBootstrap(t, b)
	}
}
