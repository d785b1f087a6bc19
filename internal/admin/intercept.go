package admin

import (
	"cmp"
	"context"
	"fmt"
	"runtime/debug"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/shingle-proxy/shingle/internal/admin/apierr"
	"github.com/shingle-proxy/shingle/internal/admin/auth"
	"github.com/shingle-proxy/shingle/internal/admin/conceal"
	"github.com/shingle-proxy/shingle/internal/util/textutil"
)

func (s *server) interceptUnary(ctx context.Context, req any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (reply any, err error) {
	// A write that lacks validate_only is the operator's, whose writes have no rate.
	write, ok := req.(interface{ GetValidateOnly() bool })
	writes := ok && !write.GetValidateOnly()
	err = s.intercept(ctx, info.FullMethod, writes, func(c *call) error {
		if err := c.check.Admit(c.method, req.(proto.Message).ProtoReflect()); err != nil {
			return err
		}
		result, err := handler(c.ctx, req)
		if err := cmp.Or(c.check.Denial(), err); err != nil { // whether or not the method has heeded it
			return err
		}
		reply = concealed(c, result.(proto.Message))
		c.ticket.ChargeBytes(proto.Size(reply.(proto.Message)))
		if c.work.Committed() {
			c.traceToEnvoys(reply.(proto.Message))
		}
		return nil
	})
	return reply, err
}

func (s *server) interceptStream(service any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
	method := info.FullMethod
	if service == nil {
		method = unknownMethod
	}
	return s.intercept(stream.Context(), method, false, func(c *call) error { return handler(service, callStream{stream, c}) })
}

// A callStream does for a stream what interceptUnary does for a request.
type callStream struct {
	grpc.ServerStream
	call *call
}

func (s callStream) Context() context.Context { return s.call.ctx }

func (s callStream) RecvMsg(req any) error {
	if err := s.ServerStream.RecvMsg(req); err != nil {
		return apierr.Malformed.Errorf("the request cannot be read: %s", status.Convert(err).Message())
	}
	return s.call.check.Admit(s.call.method, req.(proto.Message).ProtoReflect())
}

func (s callStream) SendMsg(reply any) error {
	if err := s.call.check.Denial(); err != nil {
		return err
	}
	return s.ServerStream.SendMsg(concealed(s.call, reply.(proto.Message)))
}

// concealed returns m as the caller may have it.
func concealed[M proto.Message](c *call, m M) M {
	if c.caller.IsViewer() {
		return conceal.Secrets(m)
	}
	return m
}

// intercept runs handle for a caller with a good token that is within its limits, and
// logs how that went. Whatever goes wrong, its error is a status that is fit to send.
func (s *server) intercept(ctx context.Context, method string, writes bool, handle func(*call) error) (err error) {
	c := callOf(ctx)
	c.ctx, c.method = ctx, method
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("panic: %s\n%s", textutil.Scrub(fmt.Sprint(p)), debug.Stack())
		}
		if err != nil {
			r := apierr.From(err)
			if r.Cause != nil {
				s.Log.ErrorContext(ctx, "admin call failed", "method", method, "error", r.Cause)
			}
			s.countRefusal(ctx, r)
			err = r.GRPCStatus().Err()
		}
		s.observer.end(c, err)
		s.Log.DebugContext(ctx, "admin call", "method", method, "code", status.Code(err).String(),
			"token", c.caller.GetId(), "duration", time.Since(c.arrived))
	}()
	if err := c.authorize(writes); err != nil {
		return err
	}
	s.observer.begin(c)
	c.begin()
	return handle(c)
}

// tokenLife is how long the store's word on a token stands while its request is on its way.
const tokenLife = time.Second

// authorize finds out who the caller is, unless it is over a limit.
func (c *call) authorize(writes bool) error {
	if c.refused != nil {
		return c.refused
	}
	if writes && !c.revokes() {
		if err := c.ticket.RefuseWrite(); err != nil {
			return err
		}
	}
	// A token that was good before a slow body may have been revoked since.
	if time.Since(c.signedIn) > tokenLife {
		secret, err := auth.BearerIn(metadata.ValueFromIncomingContext(c.ctx, "authorization"))
		if err != nil {
			return err
		}
		if err := c.signIn(c.ctx, secret); err != nil {
			return err
		}
	}
	if !writes { // other calls may wait before they read
		c.reading = nil
	}
	return nil
}

// countRefusal counts f if it is for want of some resource.
func (s *server) countRefusal(ctx context.Context, f *apierr.Error) {
	if f.Code == codes.ResourceExhausted {
		s.refusals.Add(ctx, 1, metric.WithAttributes(attribute.String("reason", f.Name), attribute.String("limit", f.Limit)))
	}
}
