package certs

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rsa"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log/slog"
)

const hiddenKey = "[private key]"

// A Key is a private key in PKCS#8 DER. It shows as "[private key]" in fmt,
// slog and JSON, so it does not survive encoding: convert it to []byte to store
// it. Fmt cannot call the methods of unexported fields, so a struct that keeps
// a Key in one must not be printed.
type Key []byte

// String returns a placeholder.
func (Key) String() string { return hiddenKey }

// Format writes a placeholder, whatever the verb.
func (Key) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, hiddenKey) }

// LogValue returns a placeholder.
func (Key) LogValue() slog.Value { return slog.StringValue(hiddenKey) }

// MarshalText returns a placeholder, which JSON and YAML encoders use too.
func (Key) MarshalText() ([]byte, error) { return []byte(hiddenKey), nil }

const (
	minRSABits = 2048 // Envoy's own minimum
	// Envoy loads larger keys, but it signs on worker threads that all tenants
	// share, and each doubling makes a signature about eight times dearer.
	maxRSABits = 4096
	// maxKeyBytes is ample for the largest key. Parsing checks a key's
	// arithmetic, so an absurd one is refused by its size first.
	maxKeyBytes = 4096

	supportedKeys = "use ECDSA on P-256, P-384 or P-521, RSA of 2048 to 4096 bits, or Ed25519"
)

// parseKey reads a private key in PKCS#8, PKCS#1 or SEC 1 form, and refuses one
// that cannot be served.
func parseKey(der []byte) (crypto.Signer, error) {
	if len(der) > maxKeyBytes {
		return nil, errors.New("the private key is too large; " + supportedKeys)
	}
	key := decodeKey(der)
	if key == nil {
		return nil, errors.New("the private key is damaged or of an unsupported type; " + supportedKeys)
	}
	switch key := key.(type) {
	case *rsa.PrivateKey:
		switch bits := key.N.BitLen(); {
		case bits < minRSABits:
			return nil, fmt.Errorf("the RSA key has %d bits, below Envoy's %d-bit minimum; get a certificate for a new key", bits, minRSABits)
		case bits > maxRSABits:
			return nil, fmt.Errorf("the RSA key has %d bits, above the %d-bit maximum; get a certificate for a new key", bits, maxRSABits)
		case len(key.Primes) > 2:
			return nil, errors.New("the RSA key has more than two primes, which Envoy cannot load; get a certificate for a new key")
		}
	case *ecdsa.PrivateKey:
		if key.Curve == elliptic.P224() {
			return nil, errors.New("the key is on the curve P-224, which Envoy cannot load; " + supportedKeys)
		}
	}
	return key, nil
}

// decodeKey returns nil if der is no signing key. It drops the parsers' errors,
// which may describe the bytes that they met.
func decodeKey(der []byte) crypto.Signer {
	if key, err := x509.ParsePKCS8PrivateKey(der); err == nil {
		signer, _ := key.(crypto.Signer)
		return signer
	}
	if key, err := x509.ParsePKCS1PrivateKey(der); err == nil {
		return key
	}
	if key, err := x509.ParseECPrivateKey(der); err == nil {
		return key
	}
	return nil
}

// certifies reports whether cert is for the public half of key.
func certifies(cert *x509.Certificate, key crypto.Signer) bool {
	public, ok := key.Public().(interface{ Equal(crypto.PublicKey) bool })
	return ok && public.Equal(cert.PublicKey)
}

func keyType(public crypto.PublicKey) string {
	switch public := public.(type) {
	case *rsa.PublicKey:
		return fmt.Sprintf("RSA %d", public.N.BitLen())
	case *ecdsa.PublicKey:
		return "ECDSA " + public.Params().Name
	case ed25519.PublicKey:
		return "Ed25519"
	}
	return "unknown"
}
