package rest

import (
	"bytes"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"google.golang.org/genproto/googleapis/api/annotations"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"github.com/shingle-proxy/shingle/internal/admin/apierr"
	"github.com/shingle-proxy/shingle/internal/admin/fieldmask"
)

// A route is what a method's REST form takes besides its path.
type route struct {
	patterns   []string // each a verb and a path, which differ only in the kind of resource
	request    protoreflect.MessageDescriptor
	parameters []string
	body       string // the field that the body holds, "*" for them all, or empty
}

func routeOf(name string) route {
	desc, err := protoregistry.GlobalFiles.FindDescriptorByName(protoreflect.FullName(name))
	if err != nil {
		panic(err) // a generated service registers its descriptor
	}
	rule := proto.GetExtension(desc.Options(), annotations.E_Http).(*annotations.HttpRule)
	r, path := route{request: desc.(protoreflect.MethodDescriptor).Input(), body: rule.GetBody()}, ""
	for _, binding := range append([]*annotations.HttpRule{rule}, rule.GetAdditionalBindings()...) {
		m := binding.ProtoReflect()
		verb := m.WhichOneof(m.Descriptor().Oneofs().ByName("pattern"))
		path = m.Get(verb).String()
		r.patterns = append(r.patterns, strings.ToUpper(verb.TextName())+" "+path)
	}
	for i := range r.request.Fields().Len() {
		field := r.request.Fields().Get(i).TextName()
		if rule.GetBody() != "*" && rule.GetBody() != field && !strings.Contains(path, "{"+field+"=") {
			r.parameters = append(r.parameters, field)
		}
	}
	return r
}

// check refuses what the gateway ignores: a misspelt or misplaced validate_only
// would otherwise turn a dry run into a write.
func (r route) check(query url.Values, body []byte) error {
	var v apierr.Violations
	takes := "takes none"
	if len(r.parameters) > 0 {
		takes = "takes " + strings.Join(r.parameters, ", ")
	}
	for _, name := range slices.Sorted(maps.Keys(query)) {
		if field := fieldmask.FieldNamed(r.request, name); field == nil || !slices.Contains(r.parameters, field.TextName()) {
			v.Invalid(name, "is not a query parameter of this route, which %s", takes)
		}
	}
	if r.body == "" && len(bytes.Trim(body, "{} \t\r\n")) > 0 {
		v.Invalid("request", "must have no body; as query parameters this route %s", takes)
	}
	if strings.HasPrefix(r.patterns[0], http.MethodPut) && len(bytes.TrimSpace(body)) == 0 {
		v.Invalid("request", "has no body, as when a file is missing; to remove all that is there, send {}")
	}
	return v.Err(apierr.Malformed)
}

// prepare is the gateway's middleware. It holds each request to its route, and gives an update its mask.
func (l *Conn) prepare() runtime.Middleware {
	routes := make(map[string]route)
	for _, method := range l.methods {
		for _, pattern := range method.patterns {
			routes[pattern] = method.route
		}
	}
	return func(next runtime.HandlerFunc) runtime.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request, path map[string]string) {
			pattern, _ := runtime.HTTPPattern(r.Context())
			route, body := routes[r.Method+" "+pattern.String()], bodyOf(r)
			query, err := url.ParseQuery(r.URL.RawQuery)
			if err == nil {
				err = route.check(query, body)
			}
			if err != nil {
				WriteError(w, err)
				return
			}
			route.implyMask(query, body)
			r.URL.RawQuery = query.Encode()
			next(w, r, path)
		}
	}
}

// A body is one that has been read already, and that can be looked at again.
type body struct {
	*bytes.Reader
	text []byte
}

func (body) Close() error { return nil }

// SetBody gives r the body that has been read from it. Every request to a [Handler] needs that.
func SetBody(r *http.Request, text []byte) {
	r.Body = body{bytes.NewReader(text), text}
	// A body is JSON whatever it is called. curl -d calls it a form, which the
	// gateway would read as one, and might turn into a GET.
	r.Header.Del("Content-Type")
}

func bodyOf(r *http.Request) []byte { return r.Body.(body).text }
