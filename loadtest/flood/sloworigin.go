package flood

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/shingle-proxy/shingle/internal/envoy/render"
	"github.com/shingle-proxy/shingle/loadtest/rig"
)

const slowPath = "/slow"

// A slowOrigin speaks TLS, and never answers a request for slowPath.
type slowOrigin struct {
	addr netip.AddrPort
	// rootsFile has the system's roots, which are what makes a cluster costly, and the origin's own.
	rootsFile string
	held      atomic.Int64
}

func startSlowOrigin(r *rig.Rig) (*slowOrigin, error) {
	roots, err := os.ReadFile(render.DefaultOriginRoots)
	if err != nil {
		return nil, err
	}
	o := &slowOrigin{rootsFile: filepath.Join(r.Dir, "roots.pem")}
	server := httptest.NewUnstartedServer(o)
	server.Config.ErrorLog = slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)
	certificate, err := loopbackCertificate()
	if err != nil {
		return nil, err
	}
	// A real origin has a machine of its own, so the handshakes of this one are kept cheap.
	server.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}, CurvePreferences: []tls.CurveID{tls.CurveP256, tls.X25519}}
	server.StartTLS()
	r.Later(server.Close)
	o.addr = netip.MustParseAddrPort(server.Listener.Addr().String())
	roots = append(roots, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})...)
	return o, os.WriteFile(o.rootsFile, roots, 0o600)
}

func (o *slowOrigin) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	if req.URL.Path != slowPath {
		fmt.Fprint(w, req.Host)
		return
	}
	o.held.Add(1)
	defer o.held.Add(-1)
	<-req.Context().Done()
}

// loopbackCertificate returns one for 127.0.0.1 that is its own root.
func loopbackCertificate() (tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return tls.Certificate{}, err
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "slow origin"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}, err
}
