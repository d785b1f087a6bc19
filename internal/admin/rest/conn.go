package rest

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// A Conn carries the gateway's calls to the services within the process. The
// gateway's own way of doing that skips interceptors.
type Conn struct {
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

// NewConn returns a connection with no services, whose calls go through the given interceptors.
func NewConn(unary grpc.UnaryServerInterceptor, stream grpc.StreamServerInterceptor) *Conn {
	return &Conn{intercept: unary, interceptStream: stream, methods: make(map[string]localMethod)}
}

// RequestOf returns the type of a method's request, or nil if there is no such method.
func (l *Conn) RequestOf(method string) protoreflect.MessageDescriptor {
	return l.methods[method].request
}

// RegisterService implements [grpc.ServiceRegistrar].
func (l *Conn) RegisterService(desc *grpc.ServiceDesc, service any) {
	for _, m := range desc.Methods {
		l.methods["/"+desc.ServiceName+"/"+m.MethodName] = localMethod{service: service, handler: m.Handler, route: routeOf(desc.ServiceName + "." + m.MethodName)}
	}
	for _, m := range desc.Streams {
		l.methods["/"+desc.ServiceName+"/"+m.StreamName] = localMethod{service: service, stream: m.Handler, route: routeOf(desc.ServiceName + "." + m.StreamName)}
	}
}

// Invoke implements [grpc.ClientConnInterface].
func (l *Conn) Invoke(ctx context.Context, name string, args, reply any, _ ...grpc.CallOption) error {
	method := l.methods[name]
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
