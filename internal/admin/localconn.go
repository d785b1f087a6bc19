package admin

import (
	"bytes"
	"context"
	"maps"
	"net/url"
	"slices"
	"strings"

	"google.golang.org/genproto/googleapis/api/annotations"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
)

// A localConn carries the gateway's calls to the services within the process. The
// gateway's own way of doing that skips interceptors.
type localConn struct {
	intercept       grpc.UnaryServerInterceptor
	interceptStream grpc.StreamServerInterceptor
	methods         map[string]localMethod // by "/package.Service/Method"
}

type localMethod struct {
	service any
	handler grpc.MethodHandler
	stream  grpc.StreamHandler // in its place
	route
}

// RegisterService implements [grpc.ServiceRegistrar].
func (l *localConn) RegisterService(desc *grpc.ServiceDesc, service any) {
	for _, m := range desc.Methods {
		l.methods["/"+desc.ServiceName+"/"+m.MethodName] = localMethod{service: service, handler: m.Handler, route: routeOf(desc.ServiceName + "." + m.MethodName)}
	}
	for _, m := range desc.Streams {
		l.methods["/"+desc.ServiceName+"/"+m.StreamName] = localMethod{service: service, stream: m.Handler, route: routeOf(desc.ServiceName + "." + m.StreamName)}
	}
}

// Invoke implements [grpc.ClientConnInterface].
func (l *localConn) Invoke(ctx context.Context, name string, args, reply any, _ ...grpc.CallOption) error {
	method, rest := l.methods[name], ctx.Value(restRequestKey{}).(restRequest)
	if err := method.check(rest); err != nil {
		return err
	}
	method.implyMask(args.(proto.Message), rest.body)
	if update, ok := args.(*shinglev1.UpdateDomainRequest); ok && rest.query.Get("update_mask")+rest.query.Get("updateMask") == "" {
		keepCertificate(update)
	}
	decode := func(req any) error {
		proto.Merge(req.(proto.Message), args.(proto.Message))
		return nil
	}
	result, err := method.handler(method.service, received(ctx), decode, l.intercept)
	if err == nil {
		proto.Merge(reply.(proto.Message), result.(proto.Message))
	}
	return err
}

// received turns a client's context into the server's. Left outgoing, the caller's headers
// would go on to etcd, token and all.
func received(ctx context.Context) context.Context {
	md, _ := metadata.FromOutgoingContext(ctx)
	return metadata.NewIncomingContext(metadata.NewOutgoingContext(ctx, nil), md)
}

// keepCertificate corrects a mask that was made from the keys of a body.
// Many clients write null for a field that they never set, and that must not cost
// a domain its certificate.
func keepCertificate(req *shinglev1.UpdateDomainRequest) {
	if mask := req.GetUpdateMask(); mask != nil && req.GetDomain().GetCertificateUpload() == nil {
		mask.Paths = slices.DeleteFunc(mask.GetPaths(), func(path string) bool { return path == "certificate_upload" })
	}
}

// A restRequest is what a call was sent as.
type restRequest struct {
	query url.Values
	body  []byte
}

type restRequestKey struct{}

// A route is what a method's REST form takes besides its path.
type route struct {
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
	path := rule.GetGet() + rule.GetPost() + rule.GetPatch() + rule.GetDelete()
	r := route{request: desc.(protoreflect.MethodDescriptor).Input(), body: rule.GetBody()}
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
func (r route) check(req restRequest) error {
	var v violations
	takes := "takes none"
	if len(r.parameters) > 0 {
		takes = "takes " + strings.Join(r.parameters, ", ")
	}
	for _, name := range slices.Sorted(maps.Keys(req.query)) {
		if field := fieldNamed(r.request, name); field == nil || !slices.Contains(r.parameters, field.TextName()) {
			v.invalid(name, "is not a query parameter of this route, which %s", takes)
		}
	}
	if r.body == "" && len(bytes.Trim(req.body, "{} \t\r\n")) > 0 {
		v.invalid("request", "must have no body; as query parameters this route %s", takes)
	}
	return v.errFor(malformed)
}
