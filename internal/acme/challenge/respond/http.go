package respond

import (
	"context"
	"net/http"
	"strings"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	authv3 "github.com/envoyproxy/go-control-plane/envoy/service/auth/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	statuspb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/shingle-proxy/shingle/internal/acme/challenge"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
)

// HTTP is the authorization service that Envoy asks about requests beneath
// [model.ChallengePath]. To answer one it denies it, with status 200, and it allows the
// rest to go on to their routes.
type HTTP struct {
	authv3.UnimplementedAuthorizationServer
	Board *Board
}

// Check implements [authv3.AuthorizationServer].
func (h HTTP) Check(_ context.Context, req *authv3.CheckRequest) (*authv3.CheckResponse, error) {
	body, err := h.body(req.GetAttributes().GetRequest().GetHttp())
	if err != nil {
		return nil, status.Error(codes.Unavailable, err.Error())
	}
	if body == "" {
		return &authv3.CheckResponse{Status: &statuspb.Status{Code: int32(codes.OK)}}, nil
	}
	return &authv3.CheckResponse{
		Status: &statuspb.Status{Code: int32(codes.PermissionDenied)},
		HttpResponse: &authv3.CheckResponse_DeniedResponse{DeniedResponse: &authv3.DeniedHttpResponse{
			Status:  &typev3.HttpStatus{Code: typev3.StatusCode_OK},
			Headers: []*corev3.HeaderValueOption{{Header: &corev3.HeaderValue{Key: "cache-control", Value: "no-store"}}},
			Body:    body,
		}},
	}, nil
}

// body is empty for a request that is not Shingle's to answer.
func (h HTTP) body(req *authv3.AttributeContext_HttpRequest) (string, error) {
	name, named := hostname.FromWire(req.GetHost())
	path, _, _ := strings.Cut(req.GetPath(), "?")
	token, beneath := strings.CutPrefix(path, model.ChallengePath)
	if !named || !beneath || req.GetMethod() != http.MethodGet && req.GetMethod() != http.MethodHead {
		return "", nil
	}
	if key := h.Board.probeKey(); len(key) > 0 {
		// The listener has overwritten whatever scheme the visitor claimed.
		if reply, ok := challenge.ProbeReply(key, name, token, req.GetScheme() == "https"); ok {
			return reply, nil
		}
	}
	values, err := h.Board.answers(challenge.HTTPQuestion(name, token))
	if len(values) == 0 {
		return "", err
	}
	return values[len(values)-1], nil
}
