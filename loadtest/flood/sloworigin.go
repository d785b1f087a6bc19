package flood

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/shingle-proxy/shingle/internal/envoy/render"
	"github.com/shingle-proxy/shingle/internal/testkit/harness"
)

const slowPath = "/slow"

// A slowOrigin speaks TLS, and never answers a request for slowPath.
type slowOrigin struct {
	Addr             netip.AddrPort
	Certificate, Key []byte
	held             atomic.Int64
}

// prepare gives o an address and a certificate. It returns a file that has the system's roots, which
// are what makes a cluster costly, and the origin's own.
func (o *slowOrigin) prepare(dir string) (rootsFile string, err error) {
	roots, err1 := os.ReadFile(render.DefaultOriginRoots)
	if err := errors.Join(err1, o.certify(), harness.Reserve(&o.Addr)); err != nil {
		return "", err
	}
	rootsFile = filepath.Join(dir, "roots.pem")
	roots = append(roots, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: o.Certificate})...)
	return rootsFile, os.WriteFile(rootsFile, roots, 0o600)
}

func (o *slowOrigin) start() error {
	key, err := x509.ParseECPrivateKey(o.Key)
	if err != nil {
		return err
	}
	l, err := tls.Listen("tcp", o.Addr.String(), &tls.Config{
		Certificates:     []tls.Certificate{{Certificate: [][]byte{o.Certificate}, PrivateKey: key}},
		CurvePreferences: []tls.CurveID{tls.CurveP256, tls.X25519}, // the cheapest
	})
	if err != nil {
		return err
	}
	server := &http.Server{Handler: o, ErrorLog: slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)}
	go func() { _ = server.Serve(l) }() // if it fails, no request is held, and the report shows that
	return nil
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

// certify makes a certificate for 127.0.0.1 that is its own root.
func (o *slowOrigin) certify() error {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "slow origin"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
	}
	if o.Certificate, err = x509.CreateCertificate(rand.Reader, template, template, key.Public(), key); err != nil {
		return err
	}
	o.Key, err = x509.MarshalECPrivateKey(key)
	return err
}
