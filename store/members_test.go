package store_test

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"testing"

	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"

	"github.com/shingle-proxy/shingle/internal/testkit/relaytest"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/etcdconn"
	"github.com/shingle-proxy/shingle/store/sealing"
)

// nowhere is a relay's target until its member has a port. Nothing can listen there.
const nowhere = "127.0.0.1:0"

// A member is a real etcd on loopback, which clients reach through a relay.
type member struct {
	*embed.Etcd
	config  *embed.Config
	clients *relaytest.Relay

	mu    sync.Mutex
	peers map[string]*relaytest.Relay // the links that others open to it, by their ids
}

func newMember(t *testing.T, name string) *member {
	t.Helper()
	config, loopback := embed.NewConfig(), []url.URL{{Scheme: "http", Host: "127.0.0.1:0"}}
	config.Name, config.Dir, config.UnsafeNoFsync = name, t.TempDir(), true
	config.ListenClientUrls, config.AdvertiseClientUrls = loopback, loopback
	config.ListenPeerUrls, config.AdvertisePeerUrls = loopback, loopback
	config.InitialCluster = config.InitialClusterFromName(name)
	config.EnableGRPCGateway = false
	config.ZapLoggerBuilder = embed.NewZapLoggerBuilder(zap.NewNop())
	m := &member{config: config, clients: relaytest.New(t, nowhere), peers: make(map[string]*relaytest.Relay)}
	t.Cleanup(m.stop)
	return m
}

func (m *member) start(t *testing.T) {
	t.Helper()
	var err error
	m.Etcd, err = embed.StartEtcd(m.config)
	must(t, err)
	m.clients.Retarget(m.Clients[0].Addr().String())
	m.clients.Restore()
}

func (m *member) stop() {
	m.clients.Cut()
	if m.Etcd != nil {
		m.Server.HardStop()
		m.Close()
		m.Etcd = nil
	}
}

// advertise gives m an address for its peers. All of them must be told the same one, so
// a proxy there sorts their requests into a relay for each. It returns those relays.
func (m *member) advertise(t *testing.T) []*relaytest.Relay {
	t.Helper()
	relays := []*relaytest.Relay{relaytest.New(t, nowhere), relaytest.New(t, nowhere), relaytest.New(t, nowhere)}
	front := httptest.NewServer(&httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			m.mu.Lock()
			defer m.mu.Unlock()
			from := r.In.Header.Get("X-Server-From") // empty for all but raft's messages
			if m.peers[from] == nil {
				m.peers[from] = relays[len(m.peers)]
			}
			r.SetURL(&url.URL{Scheme: "http", Host: m.peers[from].Addr()})
		},
		Transport:     &http.Transport{DisableKeepAlives: true},
		FlushInterval: -1,
		ErrorLog:      log.New(io.Discard, "", 0),
	})
	t.Cleanup(func() {
		for _, relay := range relays {
			relay.Cut()
		}
		front.Close()
	})
	m.config.AdvertisePeerUrls = []url.URL{{Scheme: "http", Host: front.Listener.Addr().String()}}
	return relays
}

// A trio is a cluster of three, with etcd's default timing.
type trio []*member

func newTrio(t *testing.T) trio {
	t.Helper()
	var (
		members trio
		relays  [][]*relaytest.Relay
		initial []string
	)
	for i := range 3 {
		m := newMember(t, fmt.Sprint("m", i))
		members, relays = append(members, m), append(relays, m.advertise(t))
		initial = append(initial, m.config.Name+"="+m.config.AdvertisePeerUrls[0].String())
	}
	for i, m := range members {
		m.config.InitialCluster = strings.Join(initial, ",")
		m.start(t)
		for _, relay := range relays[i] {
			relay.Retarget(m.Peers[0].Addr().String())
		}
	}
	for _, m := range members {
		<-m.Server.ReadyNotify()
	}
	return members
}

func (c trio) leader() *member {
	for _, m := range c {
		if m.Server.MemberID() == m.Server.Leader() {
			return m
		}
	}
	return c[0] // an election is under way, so any will do
}

// isolate drops all that passes between a member and its peers.
func (c trio) isolate(lost *member) {
	for _, m := range c {
		m.mu.Lock()
		for from, relay := range m.peers {
			if m == lost || from == lost.Server.MemberID().String() {
				relay.Hold()
			}
		}
		m.mu.Unlock()
	}
}

// open returns the store as a process would have it that knows of the given members.
func open(t *testing.T, keyFile []byte, credentials etcdconn.Credentials, members ...*member) *store.Store {
	t.Helper()
	var endpoints []string
	for _, m := range members {
		endpoints = append(endpoints, m.clients.Addr())
	}
	client, err := credentials.Dial(endpoints)
	must(t, err)
	t.Cleanup(func() { client.Close() })
	keyring, err := sealing.ParseKeyring(keyFile)
	must(t, err)
	return store.New(client, store.DefaultPrefix, keyring)
}
