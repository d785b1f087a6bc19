//go:build cluster

package cluster

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"time"

	"github.com/shingle-proxy/shingle/internal/certs/certstest"
)

// A certificate is cert-manager's.
type certificate struct {
	Metadata metadata
	Spec     struct {
		SecretName, CommonName, Duration string
		IsCA                             bool
		DNSNames, Usages                 []string
		IPAddresses                      []net.IP
		IssuerRef                        struct{ Name string }
	}
}

// A secret has a Secret's entries.
type secret map[string][]byte

// issueCertificates stands in for cert-manager, with its self-signed and CA issuers. It renews nothing.
func issueCertificates() error {
	certificates, err := list[certificate]("/apis/cert-manager.io/v1/certificates")
	for _, c := range certificates {
		if _, absent := readSecret(c.Metadata.Namespace, c.Spec.SecretName); absent != nil {
			err = errors.Join(err, c.issue())
		}
	}
	return err
}

func readSecret(namespace, name string) (secret, error) {
	body, err := call(http.MethodGet, "/api/v1/namespaces/"+namespace+"/secrets/"+name, "")
	if err != nil {
		return nil, err
	}
	var s struct{ Data secret }
	err = json.Unmarshal(body, &s)
	return s.Data, err
}

// issue does nothing while its issuer has no certificate.
func (c certificate) issue() error {
	namespace := c.Metadata.Namespace
	body, err := call(http.MethodGet, "/apis/cert-manager.io/v1/namespaces/"+namespace+"/issuers/"+c.Spec.IssuerRef.Name, "")
	var issuer struct {
		Spec struct{ CA *struct{ SecretName string } }
	}
	if err != nil || json.Unmarshal(body, &issuer) != nil {
		return nil //nolint:nilerr // Helm has yet to create it
	}
	var ca secret
	if issuer.Spec.CA != nil {
		ca, err = readSecret(namespace, issuer.Spec.CA.SecretName)
		if err != nil {
			return nil //nolint:nilerr // it is issued in this round or the next
		}
	}
	entries, err := c.sign(ca)
	if err != nil {
		return err
	}
	data, err := json.Marshal(entries)
	if err == nil {
		_, err = call(http.MethodPost, "/api/v1/namespaces/"+namespace+"/secrets", fmt.Sprintf(`{"metadata": {"name": %q}, "data": %s}`, c.Spec.SecretName, data))
	}
	return err
}

// sign gives the certificate just the names and usages that it asks for. With no CA it signs itself.
func (c certificate) sign(ca secret) (secret, error) {
	lifetime, err := time.ParseDuration(c.Spec.Duration)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: c.Spec.CommonName}, DNSNames: c.Spec.DNSNames, IPAddresses: c.Spec.IPAddresses,
		NotBefore: time.Now(), NotAfter: time.Now().Add(lifetime), IsCA: c.Spec.IsCA, BasicConstraintsValid: true,
	}
	for name, usage := range map[string]x509.ExtKeyUsage{"client auth": x509.ExtKeyUsageClientAuth, "server auth": x509.ExtKeyUsageServerAuth} {
		if slices.Contains(c.Spec.Usages, name) {
			template.ExtKeyUsage = append(template.ExtKeyUsage, usage)
		}
	}
	if slices.Contains(c.Spec.Usages, "digital signature") {
		template.KeyUsage = x509.KeyUsageDigitalSignature
	}
	if c.Spec.IsCA {
		template.KeyUsage |= x509.KeyUsageCertSign
	}

	key := certstest.NewKey()
	signer := tls.Certificate{Leaf: template, PrivateKey: key}
	if ca != nil {
		signer, err = tls.X509KeyPair(ca["tls.crt"], ca["tls.key"])
		if err != nil {
			return nil, err
		}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, signer.Leaf, key.Public(), signer.PrivateKey)
	if err != nil {
		return nil, err
	}
	keyDER, err := x509.MarshalECPrivateKey(key)
	s := secret{
		"ca.crt":  ca["tls.crt"],
		"tls.crt": pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}),
		"tls.key": pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: keyDER}),
	}
	if ca == nil {
		s["ca.crt"] = s["tls.crt"]
	}
	return s, err
}
