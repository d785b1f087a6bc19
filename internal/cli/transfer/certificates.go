package transfer

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/certs"
	"github.com/shingle-proxy/shingle/internal/cli/certfiles"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
)

// A Finder has certificates by name.
type Finder interface {
	// Find returns the zero Pair for a name that has none.
	Find(hostname.Name) (certfiles.Pair, error)
}

// errExpired is of a row whose name came from its certificate. Whoever had it may be long gone.
var errExpired = errors.New("its certificate has expired")

// certificate gives a domain's entry the certificate that the row has, or else the Finder.
func (d *decoder) certificate(e *shinglev1.Entry) {
	var pair certfiles.Pair
	switch {
	case d.cells[colCert] != "":
		pair = certfiles.Pair{
			Certificate: cell(d, colCert, "", d.readPEM), Key: cell(d, colKey, "", d.readPEM),
			Directory: d.cells[colACMEDirectory], Account: d.cells[colACMEAccount],
		}
	case d.cells[colKey] != "":
		d.check(colCert, errors.New("it is missing, though the row has a key"))
	case d.Certificates != nil:
		var err error
		pair, err = d.Certificates.Find(d.host)
		d.check(colCert, err)
		if d.Confined {
			pair.Directory, pair.Account = "", ""
		}
	}
	switch {
	case pair.Expired && d.line == 0:
		d.err = errExpired
	case pair.Expired:
		d.warnings = append(d.warnings, "its certificate has expired, and is left out")
	case pair.Untrusted:
		d.warnings = append(d.warnings, "its certificate is from Caddy's own CA or a staging one, which browsers do not trust")
	case pair.Certificate != "" && certs.LacksChain(pair.Certificate, pair.Key, d.host):
		d.warnings = append(d.warnings, "its certificate comes without its issuer's; visitors may need the intermediates too, as in fullchain.pem")
	}
	if pair.Certificate != "" {
		e.GetDomain().CertificateUpload = &shinglev1.CertificateUpload{CertificatePem: pair.Certificate, PrivateKeyPem: pair.Key}
		e.AcmeDirectory, e.AcmeAccount, e.CertificateUntrusted = pair.Directory, pair.Account, pair.Untrusted
	}
}

// minBase64 is less than any key has in base64, and more than most paths have.
const minBase64 = 150

// readPEM reads a cell that is a file's path, or its contents, which the API then judges.
func (d *decoder) readPEM(text string) (string, error) {
	if strings.Contains(text, "-----BEGIN") || len(text) > minBase64 && !strings.Contains(text, ".") {
		if len(text) > certs.MaxPEMBytes {
			return "", fmt.Errorf("it is larger than the limit of %d KiB", certs.MaxPEMBytes>>10)
		}
		return text, nil
	}
	if d.Dir == "" {
		return "", errors.New("it is not PEM, and a row of this import cannot name a file")
	}
	path := strings.ReplaceAll(text, `\`, "/") // as Windows writes it
	if !filepath.IsAbs(path) {
		path = filepath.Join(d.Dir, path)
	}
	pem, err := certfiles.Read(path)
	switch base := filepath.Base(path); {
	case err == nil:
		return pem, nil
	case quotable(text):
		return "", fmt.Errorf("%s: %w", text, err)
	case quotable(base):
		return "", fmt.Errorf("%s: %w", base, err)
	}
	return "", fmt.Errorf("it is not PEM, and as a file: %w", err)
}
