//go:build !race

package admin_test

import (
	"encoding/binary"
	"math/rand/v2"
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/shingle-proxy/shingle/internal/admin/admintest"
)

// This measures the whole process, so it must not run in parallel. The race detector makes
// sync.Pool drop what it is given, which would count as cost.
func TestWideDeepAndLongRequestsCostASmallMultipleOfTheirSize(t *testing.T) {
	const (
		multiple, anonymousMultiple = 24, 2
		anyCall                     = 512 << 10 // what the client, the server and etcd may spend on a small one
		perItem                     = 5 << 10   // of a list that is within the limits
		maxURL                      = 32 << 10
	)
	operator := start(t)
	operator.limit("calls-per-minute=unlimited")
	must(operator.addDomain(acme, "shop.example.com", vouchedOn(acmeWeb)))
	tenant, meter, valid := operator.asTenant(acme), newMeter(operator), requestsFor("acme")
	tenant.acme() // which tells the server of the limit
	random, worst := rand.New(rand.NewPCG(1, 0)), 0.0

	for _, m := range admintest.Methods() {
		base := valid[m.Name()]
		if base == nil {
			base = m.NewRequest()
		}
		if dryRun := m.Input().Fields().ByName("validate_only"); dryRun != nil {
			base.ProtoReflect().Set(dryRun, protoreflect.ValueOfBool(true))
		}
		for _, path := range fieldPaths(nil, m.Input()) {
			if len(path) > 1 && path[0].Name() == "assumed" { // which holds what the list beside it does, and is checked alike
				continue
			}
			for way, req := range bloated(base, path) {
				measure := func(line, contentType string, body []byte) {
					secret, limit := []string{operator.secret, operator.secret, tenant.secret, ""}[random.IntN(4)], anyCall+multiple*len(body)
					if secret == "" {
						limit = anyCall + anonymousMultiple*len(body)
					} else if way == "full" {
						limit += full * perItem
					}
					// A long or full value is in order where it is ignored, or fails one entry of an import.
					allocated, refused := meter.cost(secret, line, contentType, body, limit)
					if allocated > limit || !refused && (way == "wide" || way == "deep" || secret == "") {
						t.Errorf("%s with a %s %v as %s: %d bytes cost %d; refused: %v", m.Name(), way, path, contentType, len(body), allocated, refused)
					}
					if len(body) >= long {
						worst = max(worst, float64(allocated)/float64(len(body)))
					}
				}
				encoded := must(proto.Marshal(req))
				measure("POST "+m.RPC(), "application/grpc", append(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(encoded))), encoded...))
				line, body, err := m.REST(req)
				check(err)
				if len(line) < maxURL && body != "" {
					measure(line, "application/json", []byte(body))
				}
			}
		}
	}
	t.Logf("the dearest long request cost %.1f times its size", worst)
}
