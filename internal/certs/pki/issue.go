package pki

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"
)

// A Request says what [Issue] is to make.
type Request struct {
	Now      time.Time
	Lifetime time.Duration
	// APINames are the DNS names and IP addresses, beside loopback, at which clients
	// reach the admin API. With none, a renewal keeps those that it finds.
	APINames []string
}

var dnsName = regexp.MustCompile(`^(\*\.)?([a-z0-9_][a-z0-9_-]{0,62}\.)*[a-z0-9_][a-z0-9_-]{0,62}$`)

// Validate reports what is wrong with r, if anything.
func (r Request) Validate() error {
	if r.Lifetime <= 0 {
		return fmt.Errorf("the lifetime %v is not positive", r.Lifetime)
	}
	for _, name := range r.APINames {
		switch lower := strings.ToLower(name); {
		case net.ParseIP(name) != nil:
		case !dnsName.MatchString(lower):
			return fmt.Errorf("the API name %q is neither a DNS name nor an IP address", name)
		case slices.Contains(roles, Role(lower)):
			return fmt.Errorf("the API name %q is the name of a role", name)
		}
	}
	return nil
}

// Issue writes an identity for each role to dir/shard, dir/router and dir/envoy, under
// the CA in dir/ca, which it makes the first time. It returns when they expire.
func Issue(dir string, r Request) (time.Time, error) {
	if err := r.Validate(); err != nil {
		return time.Time{}, err
	}
	caDir := filepath.Join(dir, caFolder)
	ca, err := openAuthority(caDir, r.Now)
	if err != nil {
		return time.Time{}, fmt.Errorf("the CA in %s: %w", caDir, err)
	}
	if len(r.APINames) == 0 {
		r.APINames = namesIn(filepath.Join(dir, Shard.folder(), CertFile))
	}
	r.Lifetime = min(r.Lifetime, ca.signer.Leaf.NotAfter.Sub(r.Now))
	for _, role := range roles {
		cert, key, err := sign(r.template(role), &ca.signer)
		if err == nil {
			err = replace(filepath.Join(dir, role.folder()), file{RootsFile, ca.roots, 0o644}, file{KeyFile, key, 0o600}, file{CertFile, cert, 0o644})
		}
		if err != nil {
			return time.Time{}, fmt.Errorf("issue for %s: %w", role, err)
		}
	}
	return r.Now.Add(r.Lifetime), nil
}

func (r Request) template(role Role) *x509.Certificate {
	cert := &x509.Certificate{
		Subject:               pkix.Name{CommonName: string(role)},
		DNSNames:              []string{string(role)},
		NotBefore:             r.Now.Add(-backdate),
		NotAfter:              r.Now.Add(r.Lifetime),
		KeyUsage:              x509.KeyUsageDigitalSignature,
		ExtKeyUsage:           role.usages(),
		BasicConstraintsValid: true,
	}
	if role != Shard {
		return cert
	}
	for _, name := range append([]string{"localhost", "127.0.0.1"}, r.APINames...) {
		name = strings.ToLower(name)
		switch ip := net.ParseIP(name); {
		case ip == nil && !slices.Contains(cert.DNSNames, name):
			cert.DNSNames = append(cert.DNSNames, name)
		case ip != nil && !slices.ContainsFunc(cert.IPAddresses, ip.Equal):
			cert.IPAddresses = append(cert.IPAddresses, ip)
		}
	}
	return cert
}

// namesIn returns the names of the certificate at path, if there is one.
func namesIn(path string) []string {
	text, _ := os.ReadFile(path)
	chain, err := parseCertificates(text)
	if err != nil {
		return nil
	}
	names := chain[0].DNSNames
	for _, ip := range chain[0].IPAddresses {
		names = append(names, ip.String())
	}
	return names
}
