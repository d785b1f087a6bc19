package main

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"strings"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/server/v3/etcdmain"
	"go.etcd.io/etcd/server/v3/storage/wal"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/shingle-proxy/shingle/internal/testkit/harness"
)

const (
	// etcdEnv, if set, makes this program etcd.
	etcdEnv       = "SHINGLE_CHAOS_ETCD"
	etcdReadyLine = "ready to serve client requests"
	// realData names the set of data that has the store.
	realData = "real"
)

// A member is one of etcd's.
type member struct {
	name         string
	client, peer netip.AddrPort
	exposed      netip.AddrPort   // where shards reach client
	process      *harness.Process // nil while it is down
}

// runEtcd makes this process a member. Its data need only outlast a kill, and is copied
// whole for a backup, so it is not synced and its log is kept in small files.
func runEtcd() {
	wal.SegmentSizeBytes = 4 << 20
	etcdmain.Main(append(os.Args, "--unsafe-no-fsync"))
}

func (r *rig) planEtcd() (err error) {
	r.etcd = make([]member, r.etcdMembers)
	for i := range r.etcd {
		m := &r.etcd[i]
		m.name = fmt.Sprintf("etcd-%d", i+1)
		err = errors.Join(err, harness.Reserve(&m.client, &m.peer), r.expose(m.name, &m.exposed, &m.client))
	}
	return err
}

func (r *rig) etcdAddrs(of func(member) netip.AddrPort) string {
	var addrs []string
	for _, m := range r.etcd {
		addrs = append(addrs, of(m).String())
	}
	return strings.Join(addrs, ",")
}

// startEtcd starts the members that are down on the named set of data, which is empty if
// the name is new, and waits until they serve.
func (r *rig) startEtcd(data string) step {
	return func(ctx context.Context) error {
		r.say("starting etcd on its %s data", data)
		if err := r.startMembers(data); err != nil {
			return err
		}
		for _, m := range r.etcd {
			if err := m.process.Await(ctx, etcdReadyLine, 1); err != nil {
				return err
			}
		}
		return nil
	}
}

func (r *rig) startMembers(data string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	var peers []string
	for _, m := range r.etcd {
		peers = append(peers, fmt.Sprintf("%s=http://%s", m.name, m.peer))
	}
	for i := range r.etcd {
		m := &r.etcd[i]
		if m.process != nil {
			continue
		}
		client, peer := "http://"+m.client.String(), "http://"+m.peer.String()
		cmd := exec.Command(self, "--name", m.name, "--data-dir", r.etcdDir(m, data), "--initial-cluster", strings.Join(peers, ","),
			"--listen-client-urls", client, "--advertise-client-urls", client, "--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer)
		cmd.Env = []string{etcdEnv + "=1"} // and no ETCD_ variable of the user's
		m.process, err = harness.Start(cmd)
		if err != nil {
			return err
		}
		r.started(m.name, m.process.PID(), &m.process.Log, m.process.Kill)
	}
	return nil
}

func (r *rig) etcdDir(m *member, data string) string { return r.path(m.name + "-" + data) }

func (m *member) kill() {
	m.process.Kill()
	m.process = nil
}

func (r *rig) killEtcd(context.Context) error {
	r.say("killing all of etcd")
	for i := range r.etcd {
		r.etcd[i].kill()
	}
	return nil
}

// leader waits until a running member leads, and returns it.
func (r *rig) leader(ctx context.Context) (leader *member, err error) {
	err = poll(ctx, "etcd to have a leader", func(ctx context.Context) error {
		for i := range r.etcd {
			leader = &r.etcd[i]
			if leader.process != nil && leader.leads(ctx) {
				return nil
			}
		}
		return errors.New("no member says that it leads")
	})
	return leader, err
}

func (m *member) dial() (*grpc.ClientConn, error) {
	return grpc.NewClient(m.client.String(), grpc.WithTransportCredentials(insecure.NewCredentials()))
}

func (m *member) leads(ctx context.Context) bool {
	conn, err := m.dial()
	if err != nil {
		return false
	}
	defer conn.Close()
	status, err := etcdserverpb.NewMaintenanceClient(conn).Status(ctx, new(etcdserverpb.StatusRequest))
	return err == nil && status.GetLeader() == status.GetHeader().GetMemberId()
}
