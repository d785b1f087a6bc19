package admin_test

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	reflectionpb "google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/known/emptypb"

	pb "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/admin"
	"github.com/shingle-proxy/shingle/internal/admin/admintest"
	"github.com/shingle-proxy/shingle/internal/admin/auth"
	"github.com/shingle-proxy/shingle/internal/certs/keyfile"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/sealing"
)

func TestHealthFollowsTheShard(t *testing.T) {
	ready, leaving := make(chan struct{}), make(chan struct{})
	c := connect(t, admintest.New(t, func(c *admin.Config) { c.Ready, c.Leaving = ready, leaving }), "")
	health := healthpb.NewHealthClient(c.conn)
	watch := must(health.Watch(c.ctx, new(healthpb.HealthCheckRequest)))
	equal(t, must(watch.Recv()).GetStatus(), healthpb.HealthCheckResponse_NOT_SERVING)
	equal(t, c.rest("GET /healthz", "").code, http.StatusServiceUnavailable)

	close(ready)
	equal(t, must(watch.Recv()).GetStatus(), healthpb.HealthCheckResponse_SERVING)
	equal(t, must(health.Check(c.ctx, &healthpb.HealthCheckRequest{Service: "shingle.v1.DomainService"})).GetStatus(), healthpb.HealthCheckResponse_SERVING)
	equal(t, c.rest("GET /healthz", "").code, http.StatusOK)

	close(leaving)
	equal(t, must(watch.Recv()).GetStatus(), healthpb.HealthCheckResponse_NOT_SERVING)
	equal(t, must(health.Check(c.ctx, &healthpb.HealthCheckRequest{Service: "shingle.v1.DomainService"})).GetStatus(), healthpb.HealthCheckResponse_NOT_SERVING)
	equal(t, c.rest("GET /healthz", "").code, http.StatusServiceUnavailable)
}

func TestReflectionResolvesEveryImportWithoutAToken(t *testing.T) {
	c := connect(t, admintest.New(t), "")
	for _, version := range []string{"v1", "v1alpha"} { // their messages are alike
		stream := must(c.conn.NewStream(c.ctx, &reflectionpb.ServerReflection_ServiceDesc.Streams[0],
			"/grpc.reflection."+version+".ServerReflection/ServerReflectionInfo"))
		files := make(map[string]bool)
		set := new(descriptorpb.FileDescriptorSet)
		for _, m := range methods() {
			check(stream.SendMsg(&reflectionpb.ServerReflectionRequest{
				MessageRequest: &reflectionpb.ServerReflectionRequest_FileContainingSymbol{FileContainingSymbol: string(m.FullName())},
			}))
			reply := new(reflectionpb.ServerReflectionResponse)
			check(stream.RecvMsg(reply))
			for _, encoded := range reply.GetFileDescriptorResponse().GetFileDescriptorProto() {
				file := new(descriptorpb.FileDescriptorProto)
				check(proto.Unmarshal(encoded, file))
				if !files[file.GetName()] {
					files[file.GetName()], set.File = true, append(set.File, file)
				}
			}
		}
		equal(t, must(protodesc.NewFiles(set)).NumFilesByPackage("shingle.v1"), protoregistry.GlobalFiles.NumFilesByPackage("shingle.v1"))
	}
}

func TestShutdownEndsWaitsAndStreams(t *testing.T) {
	server, l := *admintest.New(t), must(net.Listen("tcp", "127.0.0.1:0"))
	server.Addr = l.Addr().String()
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	stopWhileWaiting := waiterFunc(func(ctx context.Context) error {
		stop()
		<-ctx.Done()
		return new(model.LagError)
	})
	done := make(chan error)
	go func() {
		done <- admin.Serve(ctx, l, admin.Config{Store: server.Store.Store, Changes: stopWhileWaiting, Log: slog.New(slog.DiscardHandler)})
	}()

	c := connect(t, &server, server.Operator)
	watch := must(healthpb.NewHealthClient(c.conn).Watch(c.ctx, new(healthpb.HealthCheckRequest)))
	must(watch.Recv())
	events := c.watchFromNow()
	fails(t, c.wait(someChange, nil), codes.Unavailable, "SHUTTING_DOWN")
	fails(t, errOf(events.take(1)), codes.Unavailable, "SHUTTING_DOWN")
	select {
	case err := <-done:
		equal(t, err, nil)
	case <-time.After(10 * time.Second):
		t.Fatal("an open stream holds up the shutdown")
	}
	equal(t, status.Code(errOf(watch.Recv())), codes.Unavailable)
}

func TestFaultsOnOurSideGoToTheLog(t *testing.T) {
	var log logBuffer
	faults := make(chan error, 1)
	c := start(t, log.attach, waiterFunc(func(context.Context) error {
		if err := <-faults; err != nil {
			return err
		}
		panic("kaboom")
	}).attach)
	for _, tt := range []struct {
		fault  error
		code   codes.Code
		reason string
	}{
		{nil, codes.Internal, "INTERNAL"},
		{errors.New("kaboom"), codes.Internal, "INTERNAL"},
		{errors.Join(store.ErrUnavailable, errors.New("kaboom")), codes.Unavailable, "STORE_UNAVAILABLE"},
		{errors.Join(store.ErrFull, errors.New("kaboom")), codes.ResourceExhausted, "STORE_FULL"},
		{store.ErrConflict, codes.Aborted, "WRITE_CONFLICT"},
	} {
		faults <- tt.fault
		err := c.wait(someChange, nil)
		fails(t, err, tt.code, tt.reason)
		equal(t, strings.Contains(err.Error(), "kaboom"), false)
	}
	equal(t, strings.Count(log.String(), "level=ERROR"), 4)
	equal(t, strings.Count(log.String(), "kaboom"), 4)
}

func TestAStoreThatCannotBeOpenedIsUnavailable(t *testing.T) {
	server := admintest.New(t, new(logBuffer).attach)
	for reason, s := range map[string]*store.Store{
		"STORE_MISSING": store.New(server.Store.Etcd, "/elsewhere", server.Store.Keyring()),
		"STORE_LOCKED":  store.New(server.Store.Etcd, store.DefaultPrefix, must(sealing.ParseKeyring(keyfile.New()))),
	} {
		c := connect(t, server.Replica(t, new(logBuffer).attach, func(c *admin.Config) { c.Store = s }), server.Operator)
		fails(t, errOf(c.self()), codes.Unavailable, reason)
		if _, err := auth.CheckToken(t.Context(), s, server.Operator); err == nil {
			t.Errorf("%s: CheckToken gave a verdict", reason)
		}
	}
}

func TestGRPCRefusesWhatItCannotTake(t *testing.T) {
	c := start(t)
	err := errOf(c.editTenant(&pb.Tenant{Name: acme, DisplayName: strings.Repeat("a", 4<<20)}))
	fails(t, err, codes.ResourceExhausted, "REQUEST_TOO_LARGE", "4 MiB")
	fails(t, c.conn.Invoke(c.ctx, "/shingle.v1.SiteService/Teleport", new(emptypb.Empty), new(emptypb.Empty)), codes.Unimplemented, "NO_SUCH_METHOD")
}
