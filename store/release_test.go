package store_test

import (
	"context"
	"net"
	"os"
	"regexp"
	"sync/atomic"
	"testing"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3rpc"
	"google.golang.org/grpc"

	"github.com/shingle-proxy/shingle/internal/certs/keyfile"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/etcdconn"
	"github.com/shingle-proxy/shingle/store/sealing"
)

// posing returns the address of a front to m whose answers about its status are edited, or refused.
func (m *member) posing(t *testing.T, edit func(*pb.StatusResponse) error) string {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	server := v3rpc.Server(m.Server, nil, func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
		reply, err := handle(ctx, request)
		if status, ok := reply.(*pb.StatusResponse); ok && err == nil {
			err = edit(status)
		}
		return reply, err
	})
	go server.Serve(l) //nolint:errcheck // It ends only when it is stopped.
	t.Cleanup(server.Stop)
	return l.Addr().String()
}

// openAt returns a new store on the etcd at some endpoints.
func openAt(t *testing.T, endpoints ...string) *store.Store {
	t.Helper()
	client, err := etcdconn.Dial(endpoints)
	must(t, err)
	t.Cleanup(func() { client.Close() })
	keyring, err := sealing.ParseKeyring(keyfile.New())
	must(t, err)
	s := store.New(client, store.DefaultPrefix, keyring)
	must(t, s.Init(t.Context()))
	return s
}

func TestAnyMemberThatIsTooOldIsRefusedByName(t *testing.T) {
	t.Parallel()
	m := newMember(t, "m")
	m.start(t)
	var release atomic.Value
	odd := m.posing(t, func(status *pb.StatusResponse) error {
		status.Version, _ = release.Load().(string)
		return nil
	})
	s := openAt(t, m.clients.Addr(), odd)
	for _, old := range []string{"3.4.23", "3.4.37", "3.5.9", "3.5.12", "unheard of"} {
		release.Store(old)
		for _, err := range []error{follow(t, s).failure(), s.CheckEtcd(t.Context()), s.Check(t.Context())} {
			wantError(t, err, store.ErrOldEtcd, "the etcd member at "+odd+` is version "`+old+`", and Shingle needs 3.5.13`)
		}
	}
	for _, good := range []string{"3.5.13", "3.6.0", "3.10.0-rc.1"} {
		release.Store(good)
		must(t, s.CheckEtcd(t.Context()))
	}
	follow(t, s).reach(addTenant(t, s, "served"))
}

func TestADeniedStatusIsNoOutage(t *testing.T) {
	t.Parallel()
	m := newMember(t, "m")
	m.start(t)
	s := openAt(t, m.posing(t, func(*pb.StatusResponse) error { return rpctypes.ErrGRPCPermissionDenied }))
	if space, err := s.Space(t.Context()); err != nil || !space.Denied {
		t.Errorf("got %+v and error %v", space, err)
	}
	follow(t, s).reach(addTenant(t, s, "served"))
}

// The other tests are run against that binary too, which shows nothing unless it is the oldest.
func TestTheOldestEtcdIsTheOneThatIsBuiltForTests(t *testing.T) {
	t.Parallel()
	module, err := os.ReadFile("../.tools/etcd/go.mod")
	must(t, err)
	if want := "go.etcd.io/etcd/server/v3 v" + store.OldestEtcd; !regexp.MustCompile(regexp.QuoteMeta(want) + `\s`).Match(module) {
		t.Errorf(".tools/etcd/go.mod does not require %s", want)
	}
}
