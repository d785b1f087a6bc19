package certs_test

import (
	"bytes"
	"crypto/ed25519"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/shingle-proxy/shingle/internal/certs"
	"github.com/shingle-proxy/shingle/internal/certs/certstest"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/internal/util/textutil"
)

var (
	fuzzName = hostname.MustParse("shop.example.com")
	fuzzTime = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
)

// fuzzPair is valid at fuzzTime, so that an input which has been kept does not expire.
func fuzzPair(f *testing.F) certstest.Pair {
	f.Helper()
	issuer := certstest.CASpec("Intermediate")
	issuer.NotBefore, issuer.NotAfter = fuzzTime.AddDate(-1, 0, 0), fuzzTime.AddDate(1, 0, 0)
	return certstest.NewCA(f).Root.Sign(f, issuer).Sign(f, certstest.Spec{Names: []string{fuzzName.String()}, NotBefore: issuer.NotBefore, NotAfter: issuer.NotAfter})
}

// savedAs returns PEM in the ways in which people save it.
func savedAs(text string) []string {
	return []string{text, toDER(text), toBase64(text), fmt.Sprintf("%q", text), "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n"), text[:len(text)/2]}
}

func isOneLine(text string) bool {
	return utf8.ValidString(text) && !strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) })
}

func FuzzParse(f *testing.F) {
	pair := fuzzPair(f)
	for i, chain := range savedAs(pair.ChainPEM) {
		f.Add([]byte(chain), []byte(savedAs(pair.KeyPEM)[i]))
	}
	f.Add([]byte(pair.KeyPEM+pair.ChainPEM), []byte(nil))
	f.Add([]byte(pair.KeyPEM), []byte(pair.ChainPEM))
	f.Fuzz(func(t *testing.T, chain, key []byte) {
		b, err := certs.Parse(chain, key, fuzzName, fuzzTime)
		var used certs.Parser
		must(used.Parse([]byte(pair.ChainPEM), []byte(pair.KeyPEM), fuzzName, fuzzTime))
		if again, againErr := used.Parse(chain, key, fuzzName, fuzzTime); !reflect.DeepEqual(again, b) || !reflect.DeepEqual(againErr, err) {
			t.Fatalf("a parser that knows the intermediate gives %v, and a new one %v", againErr, err)
		}
		if err != nil {
			if _, ok := errors.AsType[*certs.Error](err); !ok || !isOneLine(err.Error()) {
				t.Fatalf("the error is %T: %q", err, err)
			}
			return
		}
		loaded, err := tls.X509KeyPair(b.ChainPEM(), b.KeyPEM())
		if err != nil {
			t.Fatalf("crypto/tls refuses what was accepted: %v", err)
		}
		if err := loaded.Leaf.VerifyHostname(fuzzName.String()); err != nil || fuzzTime.After(loaded.Leaf.NotAfter) {
			t.Errorf("accepted a certificate that ends at %v: %v", loaded.Leaf.NotAfter, err)
		}
		if again, err := certs.Parse(b.ChainPEM(), b.KeyPEM(), fuzzName, fuzzTime); !reflect.DeepEqual(again, b) {
			t.Errorf("its own encoding gives something else: %v", err)
		}
	})
}

func FuzzParseRoots(f *testing.F) {
	pair := fuzzPair(f)
	for _, seed := range append(savedAs(pair.ChainPEM), pair.CertPEM+pair.KeyPEM, pair.CertPEM+pair.CertPEM) {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		clean, err := certs.ParseRoots(file)
		if text, textErr := certs.Text(file); textErr == nil && len(file) <= certs.MaxPEMBytes {
			if fromText, _ := certs.ParseRoots([]byte(text)); !utf8.ValidString(text) || !bytes.Equal(fromText, clean) {
				t.Errorf("as text it gives %q, and as a file %q, %v", fromText, clean, err)
			}
		}
		if err != nil {
			if !isOneLine(err.Error()) {
				t.Errorf("the error is %q", err)
			}
			return
		}
		if again, err := certs.ParseRoots(clean); !bytes.Equal(again, clean) || !x509.NewCertPool().AppendCertsFromPEM(clean) {
			t.Errorf("got %q, and from that %q, %v", clean, again, err)
		}
	})
}

// Whatever is said around a key, the key goes, and what is left is one short line.
func FuzzScrub(f *testing.F) {
	f.Add("bad secret:", "(end)", uint8(0))
	f.Add("a\nb\x1b[2J\u202e\xff", strings.Repeat("é", 1000), uint8(1))
	f.Add("-----BEGIN PRIVATE KEY----- END PRIVATE KEY", `\001\002`, uint8(2))
	f.Add("de:ad:be:ef:de:ad:be:ef:de:ad:be:ef:de", "=", uint8(3))

	seed := sha256.Sum256(nil)
	der := must(x509.MarshalPKCS8PrivateKey(ed25519.NewKeyFromSeed(seed[:])))
	forms := []struct{ whole, secret string }{
		{certstest.PEM("PRIVATE KEY", der), base64.StdEncoding.EncodeToString(der)[24:]},
		{base64.StdEncoding.EncodeToString(der), base64.StdEncoding.EncodeToString(der)[24:]},
		{base64.RawURLEncoding.EncodeToString(seed[:]), base64.RawURLEncoding.EncodeToString(seed[:])},
		{hex.EncodeToString(seed[:]), hex.EncodeToString(seed[:])},
	}
	f.Fuzz(func(t *testing.T, before, after string, which uint8) {
		form := forms[int(which)%len(forms)]
		got := textutil.Scrub(before + " " + form.whole + " " + after)
		if len(got) > 1<<10 || !isOneLine(got) {
			t.Errorf("got %q", got)
		}
		const telling = 16 // characters of a key
		for i := range len(form.secret) - telling {
			if piece := form.secret[i : i+telling]; strings.Contains(got, piece) && !strings.Contains(before+after, piece) {
				t.Fatalf("%q has %q of the key", got, piece)
			}
		}
	})
}
