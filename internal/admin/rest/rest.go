// Package rest serves the API as REST, by way of the generated gateway and the same
// interceptors as gRPC.
package rest

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"regexp"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"go.opentelemetry.io/otel/propagation"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/admin/apierr"
	"github.com/shingle-proxy/shingle/internal/admin/gateway"
	"github.com/shingle-proxy/shingle/internal/util/textutil"
)

// marshaler leaves out messages that are unset, where EmitUnpopulated would write null.
var marshaler = &runtime.JSONPb{MarshalOptions: protojson.MarshalOptions{UseProtoNames: true, EmitDefaultValues: true}}

// Handler returns the REST routes of the services that are registered with conn.
func Handler(ctx context.Context, conn *Conn) (http.Handler, error) {
	routes := runtime.NewServeMux(
		runtime.WithMarshalerOption(runtime.MIMEWildcard, marshaler),
		runtime.WithMarshalerOption(ndjson, lineMarshaler{marshaler}),
		runtime.WithIncomingHeaderMatcher(func(string) (string, bool) { return "", false }), // Authorization passes anyway
		runtime.WithMetadata(traceHeaders),
		runtime.WithMiddlewares(conn.prepare()),
		runtime.WithErrorHandler(func(ctx context.Context, _ *runtime.ServeMux, _ runtime.Marshaler, w http.ResponseWriter, r *http.Request, err error) {
			WriteError(w, conn.locate(ctx, r, err))
		}),
		runtime.WithRoutingErrorHandler(func(_ context.Context, _ *runtime.ServeMux, _ runtime.Marshaler, w http.ResponseWriter, r *http.Request, code int) {
			if code == http.StatusMethodNotAllowed {
				writeStatus(w, code, apierr.NoSuchMethod.Errorf("this path does not take %.16s; GET /openapi.yaml lists the routes", r.Method).GRPCStatus())
			} else {
				WriteError(w, apierr.NoSuchRoute.Errorf("there is no such route; GET /openapi.yaml lists them"))
			}
		}),
	)
	if err := errors.Join(
		gateway.RegisterTenantServiceHandlerClient(ctx, routes, shinglev1.NewTenantServiceClient(conn)),
		gateway.RegisterSiteServiceHandlerClient(ctx, routes, shinglev1.NewSiteServiceClient(conn)),
		gateway.RegisterDomainServiceHandlerClient(ctx, routes, shinglev1.NewDomainServiceClient(conn)),
		gateway.RegisterSetupServiceHandlerClient(ctx, routes, shinglev1.NewSetupServiceClient(conn)),
		gateway.RegisterUsageServiceHandlerClient(ctx, routes, shinglev1.NewUsageServiceClient(conn)),
		gateway.RegisterRulesServiceHandlerClient(ctx, routes, shinglev1.NewRulesServiceClient(conn)),
		gateway.RegisterTokenServiceHandlerClient(ctx, routes, shinglev1.NewTokenServiceClient(conn)),
		gateway.RegisterChangeServiceHandlerClient(ctx, routes, shinglev1.NewChangeServiceClient(conn)),
		gateway.RegisterEventServiceHandlerClient(ctx, routes, shinglev1.NewEventServiceClient(conn)),
		gateway.RegisterWebhookServiceHandlerClient(ctx, routes, shinglev1.NewWebhookServiceClient(conn)),
		gateway.RegisterExplainServiceHandlerClient(ctx, routes, shinglev1.NewExplainServiceClient(conn)),
		gateway.RegisterClusterServiceHandlerClient(ctx, routes, shinglev1.NewClusterServiceClient(conn)),
		gateway.RegisterIssuingServiceHandlerClient(ctx, routes, shinglev1.NewIssuingServiceClient(conn)),
		gateway.RegisterTransferServiceHandlerClient(ctx, routes, shinglev1.NewTransferServiceClient(conn)),
		gateway.RegisterApplyServiceHandlerClient(ctx, routes, shinglev1.NewApplyServiceClient(conn)),
	); err != nil {
		return nil, fmt.Errorf("register the REST routes: %w", err)
	}

	return routes, nil
}

// maxQuoted bounds a decoder's error, which quotes the value at fault.
const maxQuoted = 512

// protobufPrefix starts protojson's errors. Its space is of either kind, on purpose.
var protobufPrefix = regexp.MustCompile(`^proto:\pZ`)

// WriteError answers with an error of the API's, or with the gateway's failure to parse a request.
func WriteError(w http.ResponseWriter, err error) {
	s := status.Convert(err)
	if len(s.Details()) == 0 { // the gateway's own: it could not parse the request
		var v apierr.Violations
		v.Invalid("request", "cannot be parsed: %s", protobufPrefix.ReplaceAllString(textutil.Clip(s.Message(), maxQuoted), ""))
		s = status.Convert(v.Err(apierr.Malformed))
	}
	if s.Code() == codes.Unauthenticated {
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	code := runtime.HTTPStatusFromCode(s.Code())
	if errors.Is(err, apierr.ErrTooLarge) {
		code = http.StatusRequestEntityTooLarge
	}
	writeStatus(w, code, s)
}

func writeStatus(w http.ResponseWriter, code int, s *status.Status) {
	for _, detail := range s.Details() {
		if retry, ok := detail.(*errdetails.RetryInfo); ok {
			w.Header().Set("Retry-After", fmt.Sprint(math.Ceil(retry.GetRetryDelay().AsDuration().Seconds())))
		}
	}
	body, err := marshaler.Marshal(s.Proto())
	if err != nil {
		http.Error(w, s.Message(), code)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_, _ = w.Write(body)
}

// traceHeaders returns a REST request's trace context in gRPC's form.
func traceHeaders(_ context.Context, r *http.Request) metadata.MD {
	md := make(metadata.MD)
	for _, header := range (propagation.TraceContext{}).Fields() {
		md.Set(header, r.Header.Values(header)...)
	}
	return md
}
