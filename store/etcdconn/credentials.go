package etcdconn

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/shingle-proxy/shingle/internal/util/textutil"
)

// Credentials are what a secured etcd and its client show each other. The zero value
// has none. The certificate, its key and the password are read again whenever they are
// needed, so renewing them takes no restart.
type Credentials struct {
	// CAFile has the roots that sign etcd's certificates, in place of the system's.
	CAFile string
	// CertFile and KeyFile are the client's own. They or CAFile turn TLS on, as
	// addresses that start with https:// do.
	CertFile, KeyFile string

	User, PasswordFile string
}

// tlsConfig returns nil if the credentials do not call for TLS.
func (c Credentials) tlsConfig(endpoints []string) (*tls.Config, error) {
	if c.CAFile == "" && c.CertFile == "" && c.KeyFile == "" {
		return nil, nil
	}
	for _, endpoint := range endpoints {
		if strings.HasPrefix(endpoint, "http://") { // the client would quietly do without
			return nil, fmt.Errorf("etcd's address %s rules out TLS, for which there are files; write https://", endpoint)
		}
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if c.CAFile != "" {
		roots, err := os.ReadFile(c.CAFile)
		if err != nil {
			return nil, fmt.Errorf("read etcd's CA: %w", err)
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(roots) {
			return nil, fmt.Errorf("read etcd's CA: %s has no certificate in PEM", c.CAFile)
		}
	}
	if c.CertFile != "" || c.KeyFile != "" {
		if _, err := c.certificate(nil); err != nil {
			return nil, err
		}
		config.GetClientCertificate = c.certificate
	}
	return config, nil
}

func (c Credentials) certificate(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
	if c.CertFile == "" || c.KeyFile == "" {
		return nil, errors.New("a client certificate for etcd and its key go together; give both")
	}
	pair, err := tls.LoadX509KeyPair(c.CertFile, c.KeyFile)
	if err != nil {
		return nil, fmt.Errorf("read the client certificate for etcd from %s and %s: %w", c.CertFile, c.KeyFile, err)
	}
	return &pair, nil
}

func (c Credentials) password() (string, error) {
	if c.User == "" || c.PasswordFile == "" {
		return "", errors.New("an etcd user and a password file go together; give both")
	}
	file, err := os.ReadFile(c.PasswordFile)
	if err != nil {
		return "", fmt.Errorf("read the password for etcd: %w", err)
	}
	text, err := textutil.Decode(file)
	if err != nil {
		return "", fmt.Errorf("read the password for etcd in %s: %w", c.PasswordFile, err)
	}
	password := strings.TrimRight(text, "\n")
	if password == "" {
		return "", fmt.Errorf("read the password for etcd: %s is empty", c.PasswordFile)
	}
	return password, nil
}
