package certfiles

import (
	"context"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"iter"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/shingle-proxy/shingle/internal/model/hostname"
)

const (
	certificatesKey = "certificates"
	accountsKey     = "acme"
	caddyStar       = "wildcard_"
)

// Caddy is what a Caddy server has stored. Goroutines may share it.
type Caddy struct {
	storage storage
	issuers []string
}

// OpenCaddy opens Caddy's data folder, or the archive of `caddy storage export`.
func OpenCaddy(ctx context.Context, path string) (*Caddy, error) {
	s, err := openStorage(ctx, path)
	if err != nil {
		return nil, err
	}
	c := &Caddy{storage: s}
	c.issuers, err = c.sorted(certificatesKey)
	if err == nil && len(c.issuers) == 0 {
		err = errors.New("it has no certificates/ISSUER/NAME; give Caddy's data folder, such as ~/.local/share/caddy, or the archive of `caddy storage export`")
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	return c, nil
}

func openStorage(ctx context.Context, path string) (storage, error) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return nil, errors.Unwrap(err)
	case info.IsDir():
		// The volume of Caddy's image has the storage one level down.
		for _, root := range []string{path, filepath.Join(path, "caddy")} {
			if _, err := os.Stat(filepath.Join(root, certificatesKey)); err == nil {
				return tree(root), nil
			}
		}
		return tree(path), nil
	case !info.Mode().IsRegular():
		return nil, errors.New("the archive is read more than once, so it must be a file and not a pipe")
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	a, err := indexArchive(ctx, file, info.Size())
	if err != nil {
		file.Close()
		return nil, err
	}
	return a, nil
}

// Close releases the storage.
func (c *Caddy) Close() error { return c.storage.Close() }

func (c *Caddy) sorted(dir string) (names []string, err error) {
	for name, err := range c.storage.list(dir) {
		if err != nil {
			return nil, err
		}
		names = append(names, name)
	}
	slices.Sort(names)
	return names, nil
}

// Names yields each name that has a certificate, once. Some may be addresses.
func (c *Caddy) Names() iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		for i, issuer := range c.issuers {
			for stem, err := range c.storage.list(path.Join(certificatesKey, issuer)) {
				if err != nil {
					yield("", err)
					return
				}
				has := func(issuer string) bool {
					_, err := c.storage.read(fileKey(issuer, stem, ".crt"))
					return !isMissing(err)
				}
				if !has(issuer) || slices.ContainsFunc(c.issuers[:i], has) {
					continue
				}
				if parent, ok := strings.CutPrefix(stem, caddyStar+"."); ok {
					stem = "*." + parent
				}
				if !yield(stem, nil) {
					return
				}
			}
		}
	}
}

func fileKey(issuer, stem, extension string) string {
	return path.Join(certificatesKey, issuer, stem, stem+extension)
}

// Find returns the newest of name's certificates that has not ended. One from Caddy's own CA or a
// staging CA comes after any other. A damaged one is an error only if there is no better.
func (c *Caddy) Find(name hostname.Name) (Pair, error) {
	var (
		stem    = strings.Replace(name.String(), "*", caddyStar, 1)
		best    Pair
		start   time.Time // of best
		failure error
		expired bool
	)
	for _, issuer := range c.issuers {
		certificate, err := c.storage.read(fileKey(issuer, stem, ".crt"))
		if isMissing(err) {
			continue
		}
		leaf := firstCertificate(certificate)
		if err == nil && leaf == nil {
			err = errors.New("it is not a certificate")
		}
		if err != nil {
			failure = fmt.Errorf("%s: %w", fileKey(issuer, stem, ".crt"), err)
			continue
		}
		untrusted := issuer == "local" || strings.Contains(issuer, "staging") || strings.Contains(issuer, ".test-api.")
		if hasEnded(leaf) {
			expired = true
			continue
		}
		if best.Certificate != "" && (untrusted && !best.Untrusted || untrusted == best.Untrusted && !leaf.NotBefore.After(start)) {
			continue
		}
		key, err := c.storage.read(fileKey(issuer, stem, ".key"))
		if err != nil {
			failure = fmt.Errorf("%s: %w", fileKey(issuer, stem, ".key"), err)
			continue
		}
		best, start = Pair{Certificate: asText(certificate), Key: asText(key), Untrusted: untrusted}, leaf.NotBefore
		best.Directory, best.Account = c.provenance(issuer, stem)
	}
	if best.Certificate == "" {
		return Pair{Expired: expired}, failure
	}
	return best, nil
}

// provenance returns the ACME directory and account that Caddy noted beside a certificate.
// Old versions noted neither, and a certificate is of use without them.
func (c *Caddy) provenance(issuer, stem string) (directory, account string) {
	var note struct {
		IssuerData struct{ CA, Account string } `json:"issuer_data"`
	}
	data, err := c.storage.read(fileKey(issuer, stem, ".json"))
	if err != nil || json.Unmarshal(data, &note) != nil || !strings.HasPrefix(note.IssuerData.CA, "https://") {
		return "", ""
	}
	return note.IssuerData.CA, note.IssuerData.Account
}

// asText makes a file fit for a string of the API, which then judges it.
func asText(file []byte) string { return strings.ToValidUTF8(string(file), "?") }

// firstCertificate returns the first certificate that is no CA's, else the first, else nil.
func firstCertificate(text []byte) (first *x509.Certificate) {
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		switch c, err := x509.ParseCertificate(block.Bytes); {
		case err != nil:
		case !c.IsCA:
			return c
		case first == nil:
			first = c
		}
	}
	return first
}

func hasEnded(leaf *x509.Certificate) bool { return leaf != nil && time.Now().After(leaf.NotAfter) }
