package store_test

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/shingle-proxy/shingle/internal/certs"
	"github.com/shingle-proxy/shingle/internal/certs/keyfile"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/issuingdb"
	"github.com/shingle-proxy/shingle/store/sealing"
	"github.com/shingle-proxy/shingle/store/storetest"
)

func TestSealing(t *testing.T) {
	f := withTenants(t, "acme")
	bundle := storetest.Bundle(t, shop)
	f.Upload(t, storetest.Domain("acme", shop), bundle)
	ca, err := certs.NewCA("test", time.Now())
	must(t, err)
	f.Write(t, func(tx *store.Tx) error { return issuingdb.PutAuthority(tx, ca) })

	t.Run("etcd holds no key", func(t *testing.T) {
		for at, value := range f.Dump(t) {
			for _, key := range []certs.Key{bundle.Key, ca.Key} {
				if bytes.Contains([]byte(value), storetest.Scalar(t, key)) {
					t.Errorf("%s holds a private key", at)
				}
			}
		}
	})
	t.Run("the wrong key is refused", func(t *testing.T) {
		stranger := f.WithKeys(t, keyfile.New())
		wantError(t, stranger.Update(t.Context(), put(storetest.Domain("acme", "x.example.com"))), sealing.ErrWrongKey, f.Keyring().ID())
		_, err := stranger.Keyring().PrivateKey(f.Serving(t, shop))
		wantError(t, err, sealing.ErrWrongKey, f.Keyring().ID())
	})
	t.Run("a key opens in no other record", func(t *testing.T) {
		for _, d := range []*model.Domain{storetest.Domain("other", shop), storetest.Domain("acme", "x.example.com")} {
			d.Certificate = f.Serving(t, shop).GetCertificate()
			_, err := f.Keyring().PrivateKey(d)
			wantError(t, err, nil, "damaged")
		}
	})
	t.Run("a second key opens old secrets", func(t *testing.T) {
		rotated := f.WithKeys(t, slices.Concat(keyfile.New(), f.KeyFile))
		must(t, rotated.Check(t.Context()))
		key, err := rotated.Keyring().PrivateKey(f.Serving(t, shop))
		must(t, err)
		if !bytes.Equal(key, bundle.Key) || rotated.Keyring().ID() != f.Keyring().ID() {
			t.Error("want the old key to open, and to seal until a rotation")
		}
	})
}

const (
	testKey   = "AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8="
	testKeyID = "630dcd29"
)

func TestKeyFilesAsPeopleSaveThem(t *testing.T) {
	for form, file := range map[string]string{
		"no final newline":     testKey,
		"Notepad":              "\ufeff" + testKey + "\r\n",
		"UTF-16":               "\xff\xfe" + strings.Join(strings.Split(testKey+"\r\n", ""), "\x00") + "\x00",
		"comments and indents": "# production\n\n\t" + testKey + "\u00a0\n",
	} {
		if keyring, err := sealing.ParseKeyring([]byte(file)); err != nil || keyring.ID() != testKeyID {
			t.Errorf("%s: got error %v, or another key", form, err)
		}
	}
	for file, want := range map[string]string{
		"":                             "no key",
		"# to do\n":                    "no key",
		testKey + "\n" + testKey[:40]:  "line 2 is not a key",
		strings.Repeat("0123abcd", 8):  "32 bytes in base64",
		strings.Repeat("\x00\x01", 99): "",
	} {
		_, err := sealing.ParseKeyring([]byte(file))
		wantError(t, err, nil, want)
		if err != nil && strings.Contains(err.Error(), testKey[:8]) {
			t.Errorf("the error quotes the key: %v", err)
		}
	}
}

func TestKeyFileIsPrivateAndNeverReplaced(t *testing.T) {
	path := filepath.Join(t.TempDir(), "key")
	must(t, keyfile.Create(path))
	first, err := sealing.ReadKeyFile(path)
	must(t, err)
	wantError(t, keyfile.Create(path), os.ErrExist, path)
	second, err := sealing.ReadKeyFile(path)
	must(t, err)
	info, err := os.Stat(path)
	must(t, err)
	if first.ID() != second.ID() || info.Mode().Perm() != 0o600 {
		t.Errorf("key %s became %s, with mode %v", first.ID(), second.ID(), info.Mode())
	}
}
