package store_test

import (
	"context"
	"crypto/x509"
	"errors"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc/metadata"

	"github.com/shingle-proxy/shingle/internal/certs/certstest"
	"github.com/shingle-proxy/shingle/internal/certs/keyfile"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/etcdconn"
)

func writeFile(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func succeeds[T any](_ T, err error) error { return err }

// securedMember starts an etcd that wants a client certificate and a password, whose
// tokens are as auth says. It returns the credentials of a user that has only the
// store's keys.
func securedMember(t *testing.T, auth string) (*member, etcdconn.Credentials) {
	t.Helper()
	ca := certstest.NewCA(t)
	pair := ca.Issue(t, certstest.Spec{Tweak: func(c *x509.Certificate) {
		c.IPAddresses, c.ExtKeyUsage = []net.IP{net.IPv4(127, 0, 0, 1)}, append(c.ExtKeyUsage, x509.ExtKeyUsageClientAuth)
	}})
	c := etcdconn.Credentials{CAFile: writeFile(t, ca.RootPEM()), CertFile: writeFile(t, pair.ChainPEM), KeyFile: writeFile(t, pair.KeyPEM)}

	m := newMember(t, "secured")
	m.config.ListenClientUrls = []url.URL{{Scheme: "https", Host: "127.0.0.1:0"}}
	secure := &m.config.ClientTLSInfo
	secure.TrustedCAFile, secure.CertFile, secure.KeyFile, secure.ClientCertAuth = c.CAFile, c.CertFile, c.KeyFile, true
	m.config.AuthToken, m.config.BcryptCost = auth, 4
	m.start(t)

	client, err := c.Dial([]string{m.clients.Addr()})
	must(t, err)
	defer client.Close()
	<-m.Server.ReadyNotify()
	ctx, keys := t.Context(), store.DefaultPrefix+"/"
	must(t, errors.Join(
		succeeds(client.UserAdd(ctx, "root", "unused")),
		succeeds(client.UserGrantRole(ctx, "root", "root")),
		succeeds(client.UserAdd(ctx, "shingle", "open sesame")),
		succeeds(client.RoleAdd(ctx, "store")),
		succeeds(client.RoleGrantPermission(ctx, "store", keys, clientv3.GetPrefixRangeEnd(keys), clientv3.PermissionType(clientv3.PermReadWrite))),
		succeeds(client.UserGrantRole(ctx, "shingle", "store")),
		succeeds(client.AuthEnable(ctx)),
	))
	c.User, c.PasswordFile = "shingle", writeFile(t, "open sesame\n")
	return m, c
}

// outliveTokens returns once every JWT that m has given out so far has expired. A simple
// token would not, as each use renews it.
func outliveTokens(t *testing.T, m *member) {
	t.Helper()
	login, err := m.Server.Authenticate(t.Context(), &pb.AuthenticateRequest{Name: "shingle", Password: "open sesame"})
	must(t, err)
	ctx := metadata.NewIncomingContext(t.Context(), metadata.Pairs(rpctypes.TokenFieldNameGRPC, login.GetToken()))
	for poll := time.Tick(100 * time.Millisecond); succeeds(m.Server.AuthInfoFromCtx(ctx)) == nil; {
		<-poll
	}
}

func TestSecuredEtcd(t *testing.T) {
	t.Parallel()
	for _, tokens := range []string{"simple", "jwt"} {
		t.Run(tokens, func(t *testing.T) {
			t.Parallel()
			auth := tokens
			if tokens == "jwt" {
				auth += ",sign-method=HS256,ttl=3s,priv-key=" + writeFile(t, "a key for this test")
			}
			m, credentials := securedMember(t, auth)
			restart := func() {
				m.start(t)
				<-m.Server.ReadyNotify()
			}
			m.stop()
			s := open(t, keyfile.New(), credentials, m) // while etcd is down
			restart()
			must(t, s.Init(t.Context()))
			r := follow(t, s, partitionsOf("a", "b", "c")...)
			r.reach(addTenant(t, s, "a"))

			if tokens == "jwt" {
				r.failures = nil
				outliveTokens(t, m)
				r.reach(addTenant(t, s, "b"))
				if len(r.failures) > 0 {
					t.Errorf("the stream ended with its token: %v", r.failures)
				}
			} else {
				r.reach(addTenant(t, s, "b"))
			}

			m.stop()
			wantError(t, r.failure(), store.ErrUnavailable, "etcd")
			restart()
			r.reach(addTenant(t, s, "c"))
			r.wantTenants("a", "b", "c")
		})
	}
}

func TestWrongCredentialsAreNamed(t *testing.T) {
	t.Parallel()
	m, good := securedMember(t, "simple")
	for why, spoil := range map[string]func(*etcdconn.Credentials){
		"invalid user ID or password": func(c *etcdconn.Credentials) { c.PasswordFile = writeFile(t, "wrong") },
		"permission denied":           func(c *etcdconn.Credentials) { c.User, c.PasswordFile = "", "" },
		"signed by unknown authority": func(c *etcdconn.Credentials) { c.CAFile = writeFile(t, certstest.NewCA(t).RootPEM()) },
		"no member can be reached":    func(c *etcdconn.Credentials) { c.CertFile, c.KeyFile = "", "" },
	} {
		c := good
		spoil(&c)
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
		wantError(t, open(t, keyfile.New(), c, m).Check(ctx), store.ErrUnavailable, why)
		cancel()
	}

	for why, c := range map[string]etcdconn.Credentials{
		"its key go together":       {CertFile: good.CertFile},
		"password file go together": {User: "shingle"},
		"is empty":                  {User: "shingle", PasswordFile: writeFile(t, "\n")},
		"has no certificate":        {CAFile: good.KeyFile},
	} {
		wantError(t, succeeds(c.Dial([]string{m.clients.Addr()})), nil, why)
	}
	wantError(t, succeeds(good.Dial([]string{"http://" + m.clients.Addr()})), nil, "rules out TLS")
}
