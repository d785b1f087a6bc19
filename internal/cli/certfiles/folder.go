// Package certfiles finds the certificates that other servers and tools have left on disk.
package certfiles

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/shingle-proxy/shingle/internal/certs"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
)

// maxFileBytes is more than [certs.Text] takes, so that it states the limit.
const maxFileBytes = 4*certs.MaxPEMBytes + 1

// A Pair is a certificate with its chain, and its key, as PEM. The key is empty if it
// is with the certificate. The zero Pair is what a name with no certificate has.
type Pair struct {
	Certificate, Key string
	// Expired is set, with nothing else, if the name's only certificates have ended.
	Expired bool
	// Untrusted is set if it is known to be from a CA that browsers do not trust.
	Untrusted bool
	// Directory and Account are the URLs of the ACME CA and account that it came by, if known.
	Directory, Account string
}

// Read returns a certificate or key file as PEM. Its errors do not name the file.
func Read(path string) (string, error) {
	data, err := readFile(path)
	if err != nil {
		return "", err
	}
	return certs.Text(data)
}

func readFile(path string) (data []byte, err error) {
	file, err := os.Open(path)
	if err == nil {
		defer file.Close()
		data, err = io.ReadAll(io.LimitReader(file, maxFileBytes))
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return data, err
}

func isMissing(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) || errors.Is(err, syscall.ENAMETOOLONG)
}

// A Folder holds files that are named after their hostnames.
type Folder string

// OpenFolder checks that there is a folder at path.
func OpenFolder(path string) (Folder, error) {
	info, err := os.Stat(path)
	if err == nil && !info.IsDir() {
		err = fmt.Errorf("%s is not a folder", path)
	}
	return Folder(path), err
}

// The files of a name, in the order in which they are tried.
var (
	certificateFiles = []string{"NAME.crt", "NAME.pem", "NAME.cer", "NAME/fullchain.pem", "NAME/fullchain.cer", "NAME/tls.crt", "NAME/NAME.crt", "NAME/cert.pem"}
	keyFiles         = []string{"NAME.key", "NAME-key.pem", "NAME.key.pem", "NAME/privkey.pem", "NAME/NAME.key", "NAME/tls.key", "NAME/key.pem"}
	// stars are what tools write for a wildcard's first label.
	stars = []string{"*", "_", caddyStar, "_wildcard"}
)

// Find returns the pair that is filed under name.
func (f Folder) Find(name hostname.Name) (Pair, error) {
	spellings := stars[:1]
	if name.IsWildcard() {
		spellings = stars
	}
	for _, star := range spellings {
		stem := strings.Replace(name.String(), "*", star, 1)
		certificate, err := f.first(certificateFiles, stem)
		switch {
		case err != nil:
			return Pair{}, err
		case certificate == "":
			continue
		case hasEnded(firstCertificate([]byte(certificate))):
			return Pair{Expired: true}, nil
		}
		key, err := f.first(keyFiles, stem)
		return Pair{Certificate: certificate, Key: key}, err
	}
	return Pair{}, nil
}

// first returns the text of the first file that exists, or "".
func (f Folder) first(patterns []string, stem string) (string, error) {
	for _, pattern := range patterns {
		name := strings.ReplaceAll(pattern, "NAME", stem)
		switch text, err := Read(filepath.Join(string(f), name)); {
		case err == nil:
			return text, nil
		case !isMissing(err):
			return "", fmt.Errorf("%s: %w", name, err)
		}
	}
	return "", nil
}
