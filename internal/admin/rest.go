package admin

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/url"
	"regexp"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/shingle-proxy/shingle/api"
	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/admin/gateway"
	"github.com/shingle-proxy/shingle/internal/util/textutil"
	"github.com/shingle-proxy/shingle/internal/util/wake"
)

// marshaler leaves out messages that are unset, where EmitUnpopulated would write null.
var marshaler = &runtime.JSONPb{MarshalOptions: protojson.MarshalOptions{UseProtoNames: true, EmitDefaultValues: true}}

func (s *server) restHandler(conn *localConn) (http.Handler, error) {
	routes := runtime.NewServeMux(
		runtime.WithMarshalerOption(runtime.MIMEWildcard, marshaler),
		runtime.WithIncomingHeaderMatcher(func(string) (string, bool) { return "", false }), // Authorization passes anyway
		runtime.WithMetadata(traceHeaders),
		runtime.WithErrorHandler(func(ctx context.Context, _ *runtime.ServeMux, _ runtime.Marshaler, w http.ResponseWriter, _ *http.Request, err error) {
			writeError(w, conn.locate(ctx, err))
		}),
		runtime.WithRoutingErrorHandler(func(_ context.Context, _ *runtime.ServeMux, _ runtime.Marshaler, w http.ResponseWriter, r *http.Request, code int) {
			if code == http.StatusMethodNotAllowed {
				writeStatus(w, code, noSuchMethod.errorf("this path does not take %.16s; GET /openapi.yaml lists the routes", r.Method).GRPCStatus())
			} else {
				writeError(w, noSuchRoute.errorf("there is no such route; GET /openapi.yaml lists them"))
			}
		}),
	)
	if err := errors.Join(
		gateway.RegisterTenantServiceHandlerClient(s.running, routes, shinglev1.NewTenantServiceClient(conn)),
		gateway.RegisterSiteServiceHandlerClient(s.running, routes, shinglev1.NewSiteServiceClient(conn)),
		gateway.RegisterDomainServiceHandlerClient(s.running, routes, shinglev1.NewDomainServiceClient(conn)),
		gateway.RegisterTokenServiceHandlerClient(s.running, routes, shinglev1.NewTokenServiceClient(conn)),
		gateway.RegisterChangeServiceHandlerClient(s.running, routes, shinglev1.NewChangeServiceClient(conn)),
		gateway.RegisterEventServiceHandlerClient(s.running, routes, shinglev1.NewEventServiceClient(conn)),
		gateway.RegisterExplainServiceHandlerClient(s.running, routes, shinglev1.NewExplainServiceClient(conn)),
		gateway.RegisterClusterServiceHandlerClient(s.running, routes, shinglev1.NewClusterServiceClient(conn)),
		gateway.RegisterIssuingServiceHandlerClient(s.running, routes, shinglev1.NewIssuingServiceClient(conn)),
		gateway.RegisterTransferServiceHandlerClient(s.running, routes, shinglev1.NewTransferServiceClient(conn)),
	); err != nil {
		return nil, fmt.Errorf("register the REST routes: %w", err)
	}

	mux := http.NewServeMux()
	mux.Handle("/", s.limiter.admit(s.readRequest(routes)))
	mux.HandleFunc("GET /healthz", s.healthz)
	mux.HandleFunc("GET /openapi.yaml", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/yaml")
		_, _ = io.WriteString(w, api.OpenAPI)
	})
	return mux, nil
}

func (s *server) healthz(w http.ResponseWriter, _ *http.Request) {
	switch {
	case wake.Closed(s.Leaving):
		http.Error(w, "leaving", http.StatusServiceUnavailable)
	case wake.Closed(s.Ready):
		fmt.Fprintln(w, "ok")
	default:
		http.Error(w, "not ready", http.StatusServiceUnavailable)
	}
}

// readRequest takes in a request, and keeps what the gateway would pass over.
func (s *server) readRequest(next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body := s.takeIn(r, readJSON)
		if refusal := ticketOf(r.Context()).refusal; refusal != nil {
			if refusal.code == codes.ResourceExhausted { // whatever the route
				s.countRefusal(r.Context(), refusal)
				writeError(w, refusal)
				return
			}
			r.URL.RawQuery = ""
		}
		query, err := url.ParseQuery(r.URL.RawQuery)
		if err != nil {
			writeError(w, status.Error(codes.InvalidArgument, err.Error()))
			return
		}
		r = r.WithContext(context.WithValue(r.Context(), restRequestKey{}, restRequest{query, body}))
		r.Body = io.NopCloser(bytes.NewReader(body))
		// A body is JSON whatever it is called. curl -d calls it a form, which the
		// gateway would read as one, and might turn into a GET.
		r.Header.Del("Content-Type")
		next.ServeHTTP(w, r)
	}
}

// maxQuoted bounds a decoder's error, which quotes the value at fault.
const maxQuoted = 512

// protobufPrefix starts protojson's errors. Its space is of either kind, on purpose.
var protobufPrefix = regexp.MustCompile(`^proto:\pZ`)

func writeError(w http.ResponseWriter, err error) {
	s := status.Convert(err)
	if len(s.Details()) == 0 { // the gateway's own: it could not parse the request
		var v violations
		v.invalid("request", "cannot be parsed: %s", protobufPrefix.ReplaceAllString(textutil.Clip(s.Message(), maxQuoted), ""))
		s = status.Convert(v.errFor(malformed))
	}
	if s.Code() == codes.Unauthenticated {
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	code := runtime.HTTPStatusFromCode(s.Code())
	if errors.Is(err, errTooLarge) {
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
