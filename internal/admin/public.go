package admin

import (
	"maps"
	"net/http"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection"
)

// Anyone may call health and reflection, whose requests are no more than names.
const (
	maxPublicMessage = 4 << 10
	maxPublicStream  = 64 << 10
)

// public reports whether a method is one of gRPC's own, which need no token.
func public(method string) bool {
	return strings.HasPrefix(method, "/grpc.health.") || strings.HasPrefix(method, "/grpc.reflection.")
}

// A publicServer answers the methods that need no token. It describes the API, and has none of it.
type publicServer struct {
	*grpc.Server
	api    *grpc.Server
	health *health.Server // it starts as NOT_SERVING
}

func newPublicServer(api *grpc.Server) *publicServer {
	p := &publicServer{Server: grpc.NewServer(grpc.MaxRecvMsgSize(maxPublicMessage)), api: api, health: health.NewServer()}
	for service := range api.GetServiceInfo() {
		p.health.SetServingStatus(service, grpc_health_v1.HealthCheckResponse_NOT_SERVING)
	}
	p.health.Shutdown()
	grpc_health_v1.RegisterHealthServer(p, p.health)
	reflection.Register(p)
	return p
}

// GetServiceInfo lists the services for reflection.
func (p *publicServer) GetServiceInfo() map[string]grpc.ServiceInfo {
	services := p.api.GetServiceInfo()
	maps.Copy(services, p.Server.GetServiceInfo())
	return services
}

func (p *publicServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path == grpc_health_v1.Health_Watch_FullMethodName { // has no end
		_ = http.NewResponseController(w).SetWriteDeadline(time.Time{})
	}
	// Under net/http, gRPC buffers all that a client sends, whether or not a handler reads it.
	r.Body = http.MaxBytesReader(w, r.Body, maxPublicStream)
	p.Server.ServeHTTP(w, r)
}
