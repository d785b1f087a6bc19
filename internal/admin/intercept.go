package admin

import (
	"cmp"
	"context"
	"fmt"
	"runtime/debug"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/shingle-proxy/shingle/internal/util/textutil"
)

func (s *server) interceptUnary(ctx context.Context, req any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (reply any, err error) {
	write, ok := req.(interface{ GetValidateOnly() bool }) // as every write has
	err = s.intercept(ctx, info.FullMethod, ok && !write.GetValidateOnly(), func(c *call) error {
		if err := c.admit(req.(proto.Message).ProtoReflect()); err != nil {
			return err
		}
		result, err := handler(context.WithValue(c.ctx, callKey{}, c), req)
		if err := cmp.Or(c.denial, err); err != nil { // whether or not the method has heeded it
			return err
		}
		reply = result
		ticketOf(ctx).chargeBytes(proto.Size(reply.(proto.Message)))
		c.traceToEnvoys(reply.(proto.Message))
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

func (s callStream) Context() context.Context {
	return context.WithValue(s.call.ctx, callKey{}, s.call)
}

func (s callStream) RecvMsg(req any) error {
	if err := s.ServerStream.RecvMsg(req); err != nil {
		return malformed.errorf("the request cannot be read: %s", status.Convert(err).Message())
	}
	return s.call.admit(req.(proto.Message).ProtoReflect())
}

func (s callStream) SendMsg(reply any) error {
	if s.call.denial != nil {
		return s.call.denial
	}
	return s.ServerStream.SendMsg(reply)
}

// intercept runs handle for a caller with a good token that is within its limits, and
// logs how that went. Whatever goes wrong, its error is a status that is fit to send.
func (s *server) intercept(ctx context.Context, method string, writes bool, handle func(*call) error) (err error) {
	c, start := &call{server: s, ctx: ctx, method: method}, ticketOf(ctx).arrived
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("panic: %s\n%s", textutil.Scrub(fmt.Sprint(p)), debug.Stack())
		}
		if err != nil {
			r := explain(err)
			if r.cause != nil {
				s.Log.ErrorContext(ctx, "admin call failed", "method", method, "error", r.cause)
			}
			s.countRefusal(ctx, r)
			err = r.GRPCStatus().Err()
		}
		s.observer.end(c, method, start, err)
		s.Log.DebugContext(ctx, "admin call", "method", method, "code", status.Code(err).String(),
			"token", c.caller.GetId(), "duration", time.Since(start))
	}()
	if err := c.authorize(method, writes); err != nil {
		return err
	}
	s.observer.begin(c, method, start)
	return handle(c)
}

// authorize finds out who the caller is, unless it is over a limit.
func (c *call) authorize(method string, writes bool) (err error) {
	t := ticketOf(c.ctx)
	if t.refusal != nil {
		return t.refusal
	}
	if writes && !c.revokes() {
		if err := t.refuseWrite(); err != nil {
			return err
		}
	}
	if c.secret, err = bearer(c.ctx); err != nil {
		return err
	}
	// A token that was good before a slow body may have been revoked since.
	if time.Since(t.signedIn) > recheck {
		if err := c.signIn(c.ctx, t, method, c.secret); err != nil {
			return err
		}
	}
	if c.caller = t.caller; writes { // other calls may wait before they read
		c.reading = t.reading
	}
	return nil
}
