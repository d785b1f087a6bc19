package pki

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// The files of an identity, named as in a Kubernetes TLS secret.
const (
	RootsFile = "ca.crt"
	CertFile  = "tls.crt"
	KeyFile   = "tls.key"
)

// files are the contents of an identity's directory.
type files struct{ roots, cert, key string }

func readFiles(dir string) (f files, err error) {
	read := func(name string) string {
		var data []byte
		if err == nil {
			data, err = os.ReadFile(filepath.Join(dir, name))
		}
		return string(data)
	}
	f = files{read(RootsFile), read(CertFile), read(KeyFile)}
	return f, err
}

// A keySet is files that were found to belong together. It is immutable.
type keySet struct {
	files files
	role  Role
	pair  tls.Certificate
	roots *x509.CertPool
}

func (f files) parse() (*keySet, error) {
	roots, err := parseCertificates([]byte(f.roots))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", RootsFile, err)
	}
	chain, err := parseCertificates([]byte(f.cert))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", CertFile, err)
	}
	set := &keySet{files: f, roots: pool(roots)}
	set.pair, err = tls.X509KeyPair([]byte(f.cert), []byte(f.key))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", KeyFile, err)
	}
	set.role, err = roleOf(chain[0])
	if err != nil {
		return nil, fmt.Errorf("%s: %w", CertFile, err)
	}
	for _, usage := range set.role.usages() {
		if err := set.verify(chain, usage); err != nil {
			return nil, fmt.Errorf("%s does not verify under %s as a TLS %s's: %w", CertFile, RootsFile, ends[usage], err)
		}
	}
	return set, nil
}

var ends = map[x509.ExtKeyUsage]string{x509.ExtKeyUsageClientAuth: "client", x509.ExtKeyUsageServerAuth: "server"}

func (s *keySet) verify(chain []*x509.Certificate, usage x509.ExtKeyUsage) error {
	_, err := chain[0].Verify(x509.VerifyOptions{Roots: s.roots, Intermediates: pool(chain[1:]), KeyUsages: []x509.ExtKeyUsage{usage}})
	return err
}

// parseCertificates skips no damaged block, unlike encoding/pem: a half-written file of
// two roots must not pass for a file of one.
func parseCertificates(text []byte) ([]*x509.Certificate, error) {
	var list []*x509.Certificate
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		cert, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, fmt.Errorf("PEM block %d is not a certificate: %w", len(list)+1, err)
		}
		list = append(list, cert)
	}
	switch {
	case len(list) < bytes.Count(text, []byte("-----BEGIN")):
		return nil, errors.New("a PEM block is damaged or cut short")
	case len(list) == 0:
		return nil, errors.New("it holds no certificate in PEM")
	}
	return list, nil
}

func pool(list []*x509.Certificate) *x509.CertPool {
	p := x509.NewCertPool()
	for _, cert := range list {
		p.AddCert(cert)
	}
	return p
}
