package admin_test

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"iter"
	"maps"
	"net"
	"net/http"
	"runtime"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/encoding/gzip"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/structpb"

	pb "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/admin/admintest"
	"github.com/shingle-proxy/shingle/internal/admin/shape"
)

// A fieldPath leads from a request to one of the fields within it.
type fieldPath []protoreflect.FieldDescriptor

func (p fieldPath) String() string {
	var names []string
	for _, field := range p {
		names = append(names, field.TextName())
	}
	return strings.Join(names, ".")
}

// element returns the descriptor of one value of a field, which may be a map.
func element(field protoreflect.FieldDescriptor) protoreflect.FieldDescriptor {
	if field.IsMap() {
		return field.MapValue()
	}
	return field
}

// fieldPaths returns the paths to all the fields within a message, short of protobuf's own types.
func fieldPaths(parent fieldPath, message protoreflect.MessageDescriptor) (paths []fieldPath) {
	for i := range message.Fields().Len() {
		path := append(slices.Clone(parent), message.Fields().Get(i))
		paths = append(paths, path)
		if inner := element(message.Fields().Get(i)).Message(); inner != nil && inner.ParentFile().Package() == message.ParentFile().Package() {
			paths = append(paths, fieldPaths(path, inner)...)
		}
	}
	return paths
}

// holder returns the message within m that has the last field of p, and makes what leads to it.
func (p fieldPath) holder(m protoreflect.Message) protoreflect.Message {
	for _, field := range p[:len(p)-1] {
		switch v := m.Mutable(field); {
		case field.IsMap():
			m = v.Map().Mutable(protoreflect.ValueOfString("app").MapKey()).Message()
		case field.IsList() && v.List().Len() > 0:
			m = v.List().Get(0).Message()
		case field.IsList():
			m = v.List().AppendMutable().Message()
		default:
			m = v.Message()
		}
	}
	return m
}

const (
	wide = shape.MaxWidth + 1000
	full = 1000 // which gets as far as the method
	deep = 3000
	long = 256 << 10
)

func nested(levels int, key string, inner map[string]*structpb.Value) *structpb.Struct {
	s := &structpb.Struct{Fields: inner}
	for range levels {
		s = &structpb.Struct{Fields: map[string]*structpb.Value{key: structpb.NewStructValue(s)}}
	}
	return s
}

func nulls(n int) map[string]*structpb.Value {
	fields := make(map[string]*structpb.Value)
	for i := range n {
		fields[fmt.Sprint(i)] = structpb.NewNullValue()
	}
	return fields
}

// bloated yields base with one field made wide, deep or long, in each way that fits its type.
func bloated(base proto.Message, path fieldPath) iter.Seq2[string, proto.Message] {
	field, text := path[len(path)-1], protoreflect.ValueOfString(strings.Repeat("a.", long/2))
	setTo := func(v protoreflect.Value) func(protoreflect.Message) {
		return func(m protoreflect.Message) { m.Set(field, v) }
	}
	growTo := func(n int) func(protoreflect.Message) {
		return func(m protoreflect.Message) {
			for i := range n {
				if v := m.Mutable(field); field.IsMap() {
					v.Map().Set(protoreflect.ValueOfString(fmt.Sprint(i)).MapKey(), v.Map().NewValue())
				} else {
					v.List().Append(v.List().NewElement())
				}
			}
		}
	}
	ways := make(map[string]func(protoreflect.Message))
	switch {
	case field.IsMap():
		ways["wide"], ways["full"] = growTo(wide), growTo(full)
		ways["long"] = func(m protoreflect.Message) {
			m.Mutable(field).Map().Set(text.MapKey(), m.Mutable(field).Map().NewValue())
		}
	case field.IsList():
		ways["wide"], ways["full"] = growTo(wide), growTo(full)
		if field.Kind() == protoreflect.StringKind {
			ways["long"] = func(m protoreflect.Message) { m.Mutable(field).List().Append(text) }
		}
	case field.Kind() == protoreflect.StringKind:
		ways["long"] = setTo(text)
	case field.Message() != nil && field.Message().FullName() == "google.protobuf.Struct":
		ways["deep"] = setTo(protoreflect.ValueOfMessage(nested(deep, "a", nil).ProtoReflect()))
		ways["wide"] = setTo(protoreflect.ValueOfMessage(nested(0, "", nulls(wide)).ProtoReflect()))
		ways["long"] = setTo(protoreflect.ValueOfMessage(nested(1, text.String(), nulls(200)).ProtoReflect()))
	}
	return func(yield func(string, proto.Message) bool) {
		for _, way := range slices.Sorted(maps.Keys(ways)) {
			req := proto.Clone(base)
			ways[way](path.holder(req.ProtoReflect()))
			if !yield(way, req) {
				return
			}
		}
	}
}

// A meter sends encoded requests, and tells what the process allocates for each.
type meter struct {
	tb   testing.TB
	addr string
	web  *http.Client
}

func newMeter(c *client) meter {
	var protocols http.Protocols
	protocols.SetUnencryptedHTTP2(true)
	m := meter{c.tb, c.server.Addr, &http.Client{Transport: &http.Transport{Protocols: &protocols}}}
	c.tb.Cleanup(m.web.CloseIdleConnections)
	return m
}

// cost returns the least of up to three tries, as etcd allocates in the background. It stops at one within limit.
func (m meter) cost(secret, line, contentType string, body []byte, limit int) (allocated int, refused bool) {
	verb, path, _ := strings.Cut(line, " ")
	for try := 0; try < 3 && (try == 0 || allocated > limit); try++ {
		req := must(http.NewRequestWithContext(m.tb.Context(), verb, "http://"+m.addr+path, bytes.NewReader(body)))
		req.Header.Set("Content-Type", contentType)
		req.Header.Set("Authorization", "Bearer "+secret)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		resp := must(m.web.Do(req))           //nolint:bodyclose // It is closed below.
		_, _ = io.Copy(io.Discard, resp.Body) // the server may reset a request that it has not read
		resp.Body.Close()
		runtime.ReadMemStats(&after)
		allocated = int(after.TotalAlloc - before.TotalAlloc)
		refused = resp.StatusCode != http.StatusOK || contentType == "application/grpc" && resp.Trailer.Get("Grpc-Status") != "0"
	}
	return allocated, refused
}

func TestTheTokenIsCheckedBeforeTheBodyIsRead(t *testing.T) {
	t.Parallel()
	c := start(t)
	revoked := c.asTenant(acme)
	check(revoked.rest("DELETE /v1/tokens/self", "").err())
	for _, secret := range []string{"", "letmein", revoked.secret} {
		for _, m := range admintest.Methods() {
			// The body never ends, so an answer that waited for it would never come.
			body, sender := io.Pipe()
			req := must(http.NewRequestWithContext(t.Context(), http.MethodPost, "http://"+c.server.Addr+m.RPC(), body))
			req.Header.Set("Content-Type", "application/grpc")
			req.Header.Set("Authorization", "Bearer "+secret)
			resp, err := newMeter(c).web.Do(req)
			check(err)
			must(io.ReadAll(resp.Body))
			equal(t, resp.Trailer.Get("Grpc-Status"), fmt.Sprint(int(codes.Unauthenticated)))
			sender.Close()
			resp.Body.Close()
		}

		conn := must(net.Dial("tcp", c.server.Addr))
		fmt.Fprintf(conn, "POST /v1/entries:import HTTP/1.1\r\nHost: api\r\nAuthorization: Bearer %s\r\nContent-Length: %d\r\n\r\n", secret, shape.MaxBytes)
		resp, err := http.ReadResponse(bufio.NewReader(conn), nil)
		check(err)
		equal(t, resp.StatusCode, http.StatusUnauthorized)
		conn.Close()
		resp.Body.Close()
	}
}

func TestCompressionHidesNothingFromTheLimits(t *testing.T) {
	t.Parallel()
	c, zipped := start(t), grpc.UseCompressor(gzip.Name)
	update := func(s *pb.Site) error { return errOf(c.UpdateSite(c.ctx, &pb.UpdateSiteRequest{Site: s}, zipped)) }
	s := routed("https://app.example.net", 64)
	check(update(s))
	s.Config.Envoy = nested(deep, "a", nil)
	fails(t, update(s), codes.InvalidArgument, "INVALID_FIELD", "request: nests more than")
	fails(t, update(&pb.Site{Name: strings.Repeat("a", 2*shape.MaxBytes)}), codes.ResourceExhausted, "REQUEST_TOO_LARGE")

	_, err := healthpb.NewHealthClient(c.conn).Check(c.ctx, &healthpb.HealthCheckRequest{Service: strings.Repeat("a", long)}, zipped)
	equal(t, status.Code(err), codes.ResourceExhausted)
}

func TestShortListsWithinListsAreCountedInAll(t *testing.T) {
	t.Parallel()
	c, s := start(t), routed("https://app.example.net", 64)
	for _, r := range s.GetConfig().GetRoutes() {
		r.Split = slices.Repeat([]*pb.WeightedOrigin{{}}, shape.MaxValues/64)
	}
	for _, m := range admintest.Methods() {
		if m.Name() == "UpdateSite" {
			for _, overREST := range []bool{false, true} {
				fails(t, errOf(c.send(m, &pb.UpdateSiteRequest{Site: s}, overREST)), codes.InvalidArgument, "INVALID_FIELD", "more than 262144 fields and items")
			}
		}
	}
}

func FuzzREST(f *testing.F) {
	operator := start(f)
	operator.limit("calls-per-minute=unlimited,writes-per-minute=unlimited,write-bytes-per-minute=unlimited,event-bytes-per-day=unlimited")
	must(operator.addDomain(globex, "shop.example.com", vouchedOn(globexWeb)))
	tenant, valid := operator.asTenant(acme), requestsFor("acme")
	for _, m := range admintest.Methods() {
		if req := valid[m.Name()]; req != nil {
			line, body, err := m.REST(req)
			check(err)
			f.Add(line, body)
		}
	}
	f.Add("PATCH /v1/"+acmeWeb, `{"config": {"envoy": {"a": [[{"b": "\"[["}]]}, "hsts": {"max_age": "1s"}, "routes": null}}`)
	f.Add("POST /v1/entries:import", `{"entries": [{}, {"domain": {"name": "tenants/-/domains/\ud800"}}]]`)
	f.Fuzz(func(t *testing.T, line, body string) {
		verb, path, _ := strings.Cut(line, " ")
		req, err := http.NewRequestWithContext(t.Context(), verb, "http://"+tenant.server.Addr+"/"+strings.TrimPrefix(path, "/"), strings.NewReader(body))
		if err != nil || strings.Contains(req.URL.Path, ":watch") || strings.Contains(req.URL.Path, "tokens/") {
			t.Skip("it is not HTTP, has no end, or might revoke the token")
		}
		req.Header.Set("Authorization", "Bearer "+tenant.secret)
		resp, err := tenant.web.Transport.RoundTrip(req)
		if err != nil {
			t.Fatal(err)
		}
		defer resp.Body.Close()
		reply := string(must(io.ReadAll(resp.Body)))
		if resp.StatusCode >= http.StatusInternalServerError || resp.StatusCode >= http.StatusBadRequest && len(reply) > 64<<10 ||
			strings.Contains(reply, "globex") && !strings.Contains(req.URL.Path+fmt.Sprint(req.URL.Query())+body, "globex") {
			t.Errorf("got %d: %.2000s", resp.StatusCode, reply)
		}
	})
}
