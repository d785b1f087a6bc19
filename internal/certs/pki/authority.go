package pki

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
	"io/fs"
	"os"
	"path/filepath"
	"time"
)

const (
	caFolder  = "ca"
	caKeyFile = "ca.key"
	caYears   = 10
	backdate  = 5 * time.Minute // for peers whose clocks are behind
)

// An authority is the CA that [Issue] keeps.
type authority struct {
	// roots is its ca.crt, which every role is given. While one CA replaces another it
	// holds both, and the one that signs is the one whose key is at hand.
	roots  []byte
	signer tls.Certificate
}

// openAuthority makes a CA only where there is no trace of one, as a new CA would cut
// off every peer that has the old.
func openAuthority(dir string, now time.Time) (*authority, error) {
	roots, rootsErr := os.ReadFile(filepath.Join(dir, RootsFile))
	key, keyErr := os.ReadFile(filepath.Join(dir, caKeyFile))
	if errors.Is(rootsErr, fs.ErrNotExist) && errors.Is(keyErr, fs.ErrNotExist) {
		return newAuthority(dir, now)
	}
	if err := errors.Join(rootsErr, keyErr); err != nil {
		return nil, err
	}
	list, err := parseCertificates(roots)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", RootsFile, err)
	}
	for _, root := range list {
		signer, err := tls.X509KeyPair(encode("CERTIFICATE", root.Raw), key)
		if err != nil {
			continue
		}
		if !now.Before(root.NotAfter) {
			return nil, fmt.Errorf("it expired at %s; make a new one in another directory", root.NotAfter.Format(time.RFC3339))
		}
		return &authority{roots, signer}, nil
	}
	return nil, fmt.Errorf("%s is not the key of any certificate in %s", caKeyFile, RootsFile)
}

func newAuthority(dir string, now time.Time) (*authority, error) {
	for _, role := range roles {
		if used := filepath.Join(filepath.Dir(dir), role.folder(), CertFile); exists(used) {
			return nil, fmt.Errorf("it is missing, and a new one would not match %s; put it back, or use another directory", used)
		}
	}
	cert, key, err := sign(&x509.Certificate{
		Subject:               pkix.Name{CommonName: "Shingle CA " + rand.Text()[:8]}, // two may be trusted at once
		NotBefore:             now.Add(-backdate),
		NotAfter:              now.AddDate(caYears, 0, 0),
		KeyUsage:              x509.KeyUsageCertSign,
		BasicConstraintsValid: true,
		IsCA:                  true,
		MaxPathLenZero:        true,
	}, nil)
	if err != nil {
		return nil, err
	}
	if err := replace(dir, file{caKeyFile, key, 0o600}, file{RootsFile, cert, 0o644}); err != nil {
		return nil, err
	}
	signer, err := tls.X509KeyPair(cert, key)
	return &authority{cert, signer}, err
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// sign returns a new key and its certificate, in PEM. With no signer it signs itself.
func sign(template *x509.Certificate, signer *tls.Certificate) (cert, key []byte, err error) {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	if signer == nil {
		signer = &tls.Certificate{Leaf: template, PrivateKey: private}
	}
	cert, err = x509.CreateCertificate(rand.Reader, template, signer.Leaf, private.Public(), signer.PrivateKey)
	if err != nil {
		return nil, nil, err
	}
	key, err = x509.MarshalPKCS8PrivateKey(private)
	return encode("CERTIFICATE", cert), encode("PRIVATE KEY", key), err
}

func encode(label string, der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: label, Bytes: der})
}
