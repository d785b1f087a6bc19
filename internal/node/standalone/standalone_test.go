package standalone

import (
	"crypto/tls"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/shingle-proxy/shingle/internal/certs/certstest"
	"github.com/shingle-proxy/shingle/internal/util/unixsocket"
)

var quiet = slog.New(slog.DiscardHandler)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want an error with %q", err, text)
	}
}

func TestDataIsReachedWithOrWithoutItsServer(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "data")
	_, err := OpenData(t.Context(), dir)
	wantError(t, err, "is not the data folder")

	server, err := CreateData(t.Context(), dir)
	check(t, err)
	l, err := unixsocket.Listen(server.dir.path(etcdSocket))
	check(t, err)
	server.member.Serve(l)
	tool, err := OpenData(t.Context(), dir)
	check(t, err)
	_, err = tool.Etcd.Put(t.Context(), "key", "value")
	check(t, err)
	tool.Close()
	server.Close()

	later, err := OpenData(t.Context(), dir)
	check(t, err)
	defer later.Close()
	got, err := later.Etcd.Get(t.Context(), "key")
	check(t, err)
	if !tool.Running || later.Running || len(got.Kvs) != 1 {
		t.Errorf("Running was %t and then %t, and etcd has %v", tool.Running, later.Running, got.Kvs)
	}
	_, err = lockDataDir(dir)
	wantError(t, err, "another shingle is using")
}

func TestALostStoreIsNotQuietlyReplaced(t *testing.T) {
	dir := t.TempDir()
	check(t, os.Mkdir(filepath.Join(dir, shardDir), 0o700))
	data, err := CreateData(t.Context(), dir)
	check(t, err)
	defer data.Close()
	_, err = data.dir.openStore(t.Context(), data.Etcd, "", quiet)
	wantError(t, err, "has lost its store")
	if _, err := os.Stat(KeyFile(dir)); err == nil {
		t.Error("a key was made all the same")
	}
}

func TestAFolderThatOthersControlIsNoticed(t *testing.T) {
	d := dataDir{root: t.TempDir()}
	for mode, want := range map[os.FileMode]bool{0o755: false, 0o777: true} {
		check(t, os.Chmod(d.root, mode))
		if d.isShared() != want {
			t.Errorf("with the mode %s, isShared is %t", mode, !want)
		}
	}
	check(t, d.checkOwner())
	if os.Geteuid() == 0 { // nobody else can give a folder away
		check(t, os.Chown(d.root, 54321, -1))
		wantError(t, d.checkOwner(), "sudo -u '#54321'")
	}
}

func TestTheAPIsCertificateFollowsItsFiles(t *testing.T) {
	ca, dir := certstest.NewCA(t), t.TempDir()
	files := KeyPair{filepath.Join(dir, "crt"), filepath.Join(dir, "key")}
	old, renewed := ca.Issue(t, certstest.Spec{Names: []string{"old.test"}}), ca.Issue(t, certstest.Spec{Names: []string{"new.test"}})
	write := func(path, text string) { check(t, os.WriteFile(path, []byte(text), 0o600)) }
	write(files.CertFile, old.ChainPEM)
	write(files.KeyFile, old.KeyPEM)
	cert, err := loadAPICert(files, quiet)
	check(t, err)

	write(files.CertFile, renewed.ChainPEM)
	if err := cert.current(time.Now().Add(time.Hour)).Leaf.VerifyHostname("old.test"); err != nil {
		t.Errorf("halfway through a renewal: %v", err)
	}
	write(files.KeyFile, renewed.KeyPEM)
	cert.current(time.Now().Add(2 * time.Hour))

	plain, err := net.Listen("tcp", AnyPort.String())
	check(t, err)
	l := cert.secure(plain)
	defer l.Close()
	go func() {
		if conn, err := l.Accept(); err == nil {
			_ = conn.(*tls.Conn).Handshake() // the client's error says why
			conn.Close()
		}
	}()
	conn, err := tls.Dial("tcp", l.Addr().String(), &tls.Config{ServerName: "new.test", RootCAs: ca.Pool()})
	check(t, err)
	conn.Close()

	d := deployment{apiCert: cert, Config: Config{API: Address{AddrPort: netip.MustParseAddrPort("0.0.0.0:7700")}}}
	if got := d.apiURL(); got != "https://new.test:7700" {
		t.Errorf("clients are sent to %s", got)
	}
}

func TestOnlyTheAPIMayLeaveLoopbackAndOnlyWithTLS(t *testing.T) {
	local, public := Address{AddrPort: AnyPort}, Address{AddrPort: netip.MustParseAddrPort("0.0.0.0:1")}
	for want, change := range map[string]func(*Config){
		"--api-cert-file":      func(c *Config) { c.API, c.APICert = public, KeyPair{} },
		"xDS":                  func(c *Config) { c.XDS = public },
		"admin interface":      func(c *Config) { c.Admin = public },
		"cannot be turned off": func(c *Config) { c.Health = Address{} },
	} {
		c := Config{API: public, APICert: KeyPair{"crt", "key"}, HTTPS: public, Health: local}
		check(t, c.CheckAddresses())
		change(&c)
		wantError(t, c.CheckAddresses(), want)
	}
}

func TestAKernelWithoutIPv6GetsIPv4(t *testing.T) {
	p := port{Address: &Address{AddrPort: netip.MustParseAddrPort("[::]:443")}}
	check(t, p.bind(func(network, address string) (net.Listener, error) {
		if address != "0.0.0.0:443" {
			return nil, syscall.EAFNOSUPPORT
		}
		return net.Listen(network, AnyPort.String())
	}))
	defer release(&p)
	if p.Addr() != netip.IPv4Unspecified() {
		t.Errorf("Envoy would be given %s", p.AddrPort)
	}
}
