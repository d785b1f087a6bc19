package cli

import (
	"io"
	"log/slog"
	"net"
	"net/netip"
	"path/filepath"
	"testing"
	"time"

	"github.com/shingle-proxy/shingle/internal/certs/pki"
)

// behindTLS ends TLS in front of the API at target, and returns its address and root file.
func behindTLS(t *testing.T, target string) (addr, roots string) {
	t.Helper()
	dir := t.TempDir()
	if _, err := pki.Issue(dir, pki.Request{Now: time.Now(), Lifetime: time.Hour}); err != nil {
		t.Fatal(err)
	}
	id, err := pki.Load(filepath.Join(dir, "shard"), slog.Default())
	if err != nil {
		t.Fatal(err)
	}
	security := pki.Security{Identity: id}
	l, err := security.Listen("the API", netip.MustParseAddrPort("127.0.0.1:0"))
	if err != nil {
		t.Fatal(err)
	}
	l = security.APIListener(l)
	t.Cleanup(func() { l.Close() })
	pass := func(dst, src net.Conn) {
		_, _ = io.Copy(dst, src)
		dst.Close()
	}
	go func() {
		for client, err := l.Accept(); err == nil; client, err = l.Accept() {
			if server, err := net.Dial("tcp", target); err == nil {
				go pass(server, client)
				go pass(client, server)
			}
		}
	}()
	return l.Addr().String(), filepath.Join(dir, "ca", pki.RootsFile)
}

func TestAPICA(t *testing.T) {
	sh, server := online(t)
	addr, roots := behindTLS(t, server.Addr)
	sh.fails(exitUsage, "--api-ca is for an API with TLS; give its address as https://"+server.Addr, "tenant list --api-ca", roots)

	sh.api = "https://" + addr
	contains(t, sh.ok("tenant list --api-ca", roots), "acme")
	contains(t, sh.run("tenant list").stderr, "cannot trust the API at "+addr, "unknown authority", "--api-ca")
	empty := tempFile(t, "")
	sh.fails(exitUsage, empty+": it is empty", "tenant list --api-ca", empty)
}
