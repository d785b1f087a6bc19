//go:build deploy

package check

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/shingle-proxy/shingle/internal/certs/certstest"
)

// A secret has a Secret's entries.
type secret map[string][]byte

func (c *cluster) giveKey() {
	key := make([]byte, 32)
	must(rand.Read(key))(c.t)
	c.secrets["shingle-key"] = secret{"key": []byte(base64.StdEncoding.EncodeToString(key) + "\n")}
}

// givePKI makes the Secrets of a trial as the manual does.
func (c *cluster) givePKI() {
	dir := c.t.TempDir()
	must(output(exec.Command(shingleBinary, "pki", "--out", dir, "--api-name", "shingle-etcd,shingle-api.shingle.svc")))(c.t)
	c.giveFiles("shingle-shard-tls", dir+"/shard")
	c.giveFiles("shingle-envoy-tls", dir+"/envoy")
}

func (c *cluster) giveFiles(name, dir string) {
	c.secrets[name] = secret{}
	for _, file := range must(os.ReadDir(dir))(c.t) {
		c.secrets[name][file.Name()] = must(os.ReadFile(filepath.Join(dir, file.Name())))(c.t)
	}
}

// project makes a volume's directory. A Secret's files are behind links, as a kubelet has them.
func (c *cluster) project(v volume) string {
	dir := c.t.TempDir()
	if v.Secret == nil {
		return dir
	}
	check(c.t, os.Mkdir(dir+"/..first", 0o755))
	check(c.t, os.Symlink("..first", dir+"/..data"))
	for _, item := range v.Secret.Items {
		data, ok := c.secrets[v.Secret.SecretName][item.Key]
		if !ok {
			c.t.Fatalf("there is no Secret %s with the entry %s", v.Secret.SecretName, item.Key)
		}
		check(c.t, os.WriteFile(filepath.Join(dir, "..first", item.Path), data, fs.FileMode(v.Secret.DefaultMode)))
		check(c.t, os.Symlink("..data/"+item.Path, filepath.Join(dir, item.Path)))
	}
	return dir
}

// issueCertificates plays cert-manager's part, for its self-signed and CA issuers.
func (c *cluster) issueCertificates() {
	certificates := c.manifest.all("Certificate")
	for _, isCA := range []bool{true, false} {
		for _, o := range certificates {
			if o.Spec.IsCA == isCA {
				c.secrets[o.Spec.SecretName] = c.issue(o)
			}
		}
	}
}

func (c *cluster) issue(o object) secret {
	t, spec := c.t, o.Spec
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: spec.CommonName}, DNSNames: spec.DNSNames,
		NotBefore: time.Now(), NotAfter: time.Now().Add(must(time.ParseDuration(spec.Duration))(t)),
		IsCA: spec.IsCA, BasicConstraintsValid: true,
	}
	for _, ip := range spec.IPAddresses {
		template.IPAddresses = append(template.IPAddresses, net.ParseIP(ip))
	}
	for _, usage := range spec.Usages {
		if extended, ok := map[string]x509.ExtKeyUsage{"client auth": x509.ExtKeyUsageClientAuth, "server auth": x509.ExtKeyUsageServerAuth}[usage]; ok {
			template.ExtKeyUsage = append(template.ExtKeyUsage, extended)
		}
	}
	if slices.Contains(spec.Usages, "digital signature") {
		template.KeyUsage = x509.KeyUsageDigitalSignature
	}
	if spec.IsCA {
		template.KeyUsage |= x509.KeyUsageCertSign
	}

	key := certstest.NewKey()
	issuer, ok := c.manifest.find("Issuer", spec.IssuerRef.Name)
	if !ok {
		t.Fatalf("there is no Issuer %s", spec.IssuerRef.Name)
	}
	signer, ca := tls.Certificate{Leaf: template, PrivateKey: key}, c.secrets[issuer.Spec.CA.SecretName]
	if issuer.Spec.CA.SecretName != "" {
		signer = must(tls.X509KeyPair(ca["tls.crt"], ca["tls.key"]))(t)
	}
	der := must(x509.CreateCertificate(rand.Reader, template, signer.Leaf, key.Public(), signer.PrivateKey))(t)
	s := secret{
		"ca.crt":  ca["tls.crt"],
		"tls.crt": pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}),
		"tls.key": pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: must(x509.MarshalECPrivateKey(key))(t)}),
	}
	if ca == nil {
		s["ca.crt"] = s["tls.crt"]
	}
	return s
}
