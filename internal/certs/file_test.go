package certs_test

import (
	"crypto/ecdsa"
	"crypto/rand"
	"crypto/x509"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"encoding/pem"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/shingle-proxy/shingle/internal/certs"
	"github.com/shingle-proxy/shingle/internal/certs/certstest"
)

func replace(oldnew ...string) func(string) string { return strings.NewReplacer(oldnew...).Replace }

func toBase64(s string) string { return base64.StdEncoding.EncodeToString([]byte(s)) }

func toDER(s string) string {
	var der []byte
	for block, rest := pem.Decode([]byte(s)); block != nil; block, rest = pem.Decode(rest) {
		der = append(der, block.Bytes...)
	}
	return string(der)
}

func toUTF16(s string) string {
	var b []byte
	for _, r := range "\ufeff" + strings.ReplaceAll(s, "\n", "\r\n") {
		b = binary.LittleEndian.AppendUint16(b, uint16(r))
	}
	return string(b)
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	leaf := certstest.NewCA(t).Issue(t, certstest.Spec{Names: shopNames})
	for name, save := range map[string]func(string) string{
		"BOM per file":     replace("-----BEGIN", "\ufeff-----BEGIN"),
		"UTF-16":           toUTF16,
		"CRLF":             replace("\n", "\r\n"),
		"CR":               replace("\n", "\r"),
		"indented":         replace("\n", " \n\t  "),
		"blank lines":      replace("\n", "\n\n"),
		"Bag Attributes":   replace("-----BEGIN", "Bag Attributes\n    friendlyName: FRONT-END Z\xfcrich\n---\n-----BEGIN"),
		"glued":            replace("-----\n-----", "----------"),
		"shared dashes":    replace("-----\n-----", "-----"),
		"spaces":           replace("\n", " "),
		"no-break spaces":  replace("\n", "\u00a0", " ", "\u00a0"),
		"one line":         replace("\n", ""),
		"long dashes":      replace("-----", "\u2014\u2013"),
		"escaped":          replace("\n", `\r\n`, "/", `\/`, "+", `\u002B`),
		"escaped twice":    replace("\n", `\\n`),
		"JSON string":      func(s string) string { return string(must(json.Marshal(s))) },
		"quoted":           func(s string) string { return "'" + s + "'" },
		"no final newline": strings.TrimSpace,
		"final NUL":        func(s string) string { return s + "\x00" },
		"wrong labels":     replace("PRIVATE KEY", "ED25519 PRIVATE KEY", "CERTIFICATE", "X509 CERTIFICATE"),
		"base64":           func(s string) string { return toBase64(s) + "\n" },
		"DER":              toDER,
		"base64 of DER":    func(s string) string { return toBase64(toDER(s)) },
	} {
		t.Run(name, func(t *testing.T) {
			cert, key, both := save(leaf.ChainPEM), save(leaf.KeyPEM), save(leaf.KeyPEM+leaf.ChainPEM)
			wantBundle(t, cert, key, leaf.ChainPEM, leaf.KeyPEM)
			wantBundle(t, both, both, leaf.ChainPEM, leaf.KeyPEM)
			wantBundle(t, both, "", leaf.ChainPEM, leaf.KeyPEM)

			text, err := certs.Text([]byte(both))
			if err != nil || !utf8.ValidString(text) {
				t.Fatalf("Text: %v; valid UTF-8: %t", err, utf8.ValidString(text))
			}
			wantBundle(t, text, "", leaf.ChainPEM, leaf.KeyPEM)
		})
	}
}

func TestOlderKeyFormats(t *testing.T) {
	ca := certstest.NewCA(t)
	leaf := ca.Issue(t, certstest.Spec{Names: shopNames})
	sec1 := certstest.PEM("EC PARAMETERS", []byte("\x06\x08\x2a\x86\x48\xce\x3d\x03\x01\x07")) +
		certstest.PEM("EC PRIVATE KEY", must(x509.MarshalECPrivateKey(leaf.Key.(*ecdsa.PrivateKey))))
	wantBundle(t, leaf.ChainPEM, sec1, leaf.ChainPEM, leaf.KeyPEM)

	key := certstest.RSAKey(2048)
	leaf = ca.Issue(t, certstest.Spec{Names: shopNames, Key: key})
	wantBundle(t, leaf.ChainPEM, certstest.PEM("PRIVATE KEY", x509.MarshalPKCS1PrivateKey(key)), leaf.ChainPEM, leaf.KeyPEM)
}

func TestBadFiles(t *testing.T) {
	ca := certstest.NewCA(t)
	leaf := ca.Issue(t, certstest.Spec{Names: shopNames})
	lines := strings.SplitAfter(ca.Intermediate.CertPEM, "\n")
	head, body, foot := lines[0], lines[1:len(lines)-2], lines[len(lines)-2]
	join := func(lines []string) string { return strings.Join(lines, "") }
	request := must(x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{DNSNames: shopNames}, leaf.Key))

	for name, tt := range map[string]struct{ in, want string }{
		"empty":        {" \n", "is empty"},
		"too large":    {leaf.ChainPEM + strings.Repeat(" ", certs.MaxPEMBytes), "limit of 64 KiB"},
		"no BEGIN":     {leaf.CertPEM + join(body) + foot, "block 2 has no proper BEGIN line"},
		"no END":       {head + join(body) + leaf.CertPEM, "block 1 is cut short"},
		"no markers":   {leaf.CertPEM + join(body), "block 2 has no proper BEGIN line"},
		"lost line":    {leaf.CertPEM + head + body[0] + join(body[2:]) + foot, "block 2 is damaged"},
		"doubled line": {leaf.CertPEM + head + join(body[:len(body)-1]) + join(body[len(body)-2:]) + foot, "block 2 is damaged"},
		"ellipsis":     {leaf.CertPEM + head + body[0] + "...\n" + foot, "block 2 is damaged"},
		"short DER":    {string(leaf.Cert.Raw[:200]), "cut short"},
		"CSR":          {certstest.PEM("CERTIFICATE", request), "found a certificate signing request"},
		"swapped":      {leaf.KeyPEM, "not swapped"},
		"PKCS#7":       {certstest.PEM("PKCS7", []byte("\x30\x80\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x07\x02")), "openssl pkcs7"},
		"PKCS#12":      {pkcs12Start, "openssl pkcs12"},
	} {
		t.Run(name, func(t *testing.T) { wantRefusal(t, tt.in, leaf.KeyPEM, certs.PartCertificate, tt.want) })
	}
}

const pkcs12Start = "\x30\x82\x04\x1c\x02\x01\x03\x30\x82\x03\xd2\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x07\x01"

func TestTextRefusesPKCS12(t *testing.T) {
	if _, err := certs.Text([]byte(pkcs12Start)); err == nil || !strings.Contains(err.Error(), "openssl pkcs12") {
		t.Errorf("got %v", err)
	}
}

func TestNoTruncationGoesUnnoticed(t *testing.T) {
	leaf := certstest.NewCA(t).Issue(t, certstest.Spec{Names: shopNames})
	// Dashes alone could be a separator, and the closing ones carry nothing.
	for n := len(leaf.CertPEM + "-----B"); n <= len(leaf.ChainPEM)-len("-----\n"); n++ {
		if _, err := parse(leaf.ChainPEM[:n], leaf.KeyPEM); err == nil {
			t.Errorf("accepted a chain that ends in %q", leaf.ChainPEM[n-20:n])
		}
	}
}
