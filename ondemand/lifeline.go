package ondemand

import (
	"context"
	"slices"
	"time"

	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/service/endpoint/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/envoy/render"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/util/textutil"
	"github.com/shingle-proxy/shingle/internal/util/wake"
	"github.com/shingle-proxy/shingle/ondemand/delta"
)

// lifelines serves the EDS streams on which Envoys say goodbye: see [render.InstanceCluster].
// An Envoy's lifeline need not lead to the same server as its ADS stream.
type lifelines struct {
	endpointv3.UnimplementedEndpointDiscoveryServiceServer

	server *Server
}

type lifelineStream = endpointv3.EndpointDiscoveryService_DeltaEndpointsServer

// DeltaEndpoints holds one lifeline.
func (l lifelines) DeltaEndpoints(rpc lifelineStream) error {
	wire := wireOf(rpc.Context())
	defer wire.retired.Store(true)
	if !wake.Closed(l.server.Ready) {
		return errLoading
	}
	envoy, err := answerLifeline(rpc)
	if err != nil {
		return err
	}
	err = l.hold(rpc.Context(), envoy.GetInstance())
	if wire.reset.Load() {
		l.server.Attendance.Departed(envoy)
		if l.server.Traffic != nil {
			l.server.Traffic.Departed(envoy.GetInstance())
		}
	}
	return err
}

// hold returns when Envoy ends the stream, or when this server might not pass on a goodbye. A
// server that is cut off keeps a lifeline only while that Envoy's ADS stream is with it too.
func (l lifelines) hold(ctx context.Context, instance string) error {
	check := time.NewTicker(refusalStep)
	defer check.Stop()
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-l.server.drained:
			return errStopping
		case <-check.C:
		}
		if l.server.Isolation() != model.InTouch &&
			!slices.ContainsFunc(l.server.connected(), func(c *conn) bool { return delta.InstanceID(c.instance.Load()) == instance }) {
			return errIsolated
		}
	}
}

// answerLifeline lets Envoy's instance cluster finish warming, and returns whose it is.
func answerLifeline(rpc lifelineStream) (*shinglev1.Envoy, error) {
	req, err := rpc.Recv()
	if err != nil {
		return nil, err
	}
	if len(req.GetResourceNamesSubscribe()) != 1 {
		return nil, status.Error(codes.InvalidArgument, "a lifeline subscribes to one instance")
	}
	instance := req.GetResourceNamesSubscribe()[0]
	endpoints := render.NoEndpoints(instance)
	// If this fails, the stream's context ends too.
	_ = rpc.Send(&delta.Response{
		TypeUrl: endpoints.GetTypeUrl(), Nonce: "1",
		SystemVersionInfo: instance, // see [render.InstanceGauge]
		Resources:         []*discoveryv3.Resource{{Name: instance, Version: "1", Resource: endpoints}},
	})
	return &shinglev1.Envoy{Id: textutil.Scrub(req.GetNode().GetId()), Instance: textutil.Scrub(instance)}, nil
}
