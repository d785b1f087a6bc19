package certs

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/shingle-proxy/shingle/internal/util/textutil"
)

// A file is the contents of a certificate or key file, in order. It is not empty.
type file []item

type item struct {
	kind kind
	der  []byte
}

var errTooLarge = fmt.Errorf("it is larger than the limit of %d KiB; give only what is needed", MaxPEMBytes>>10)

// Text returns a certificate or key file as valid UTF-8, for an API's string
// field, in a form that [Parse] and [ParseRoots] read as they would the file.
// It fails if the file is in no format that they read.
func Text(file []byte) (string, error) {
	if len(file) > 4*MaxPEMBytes { // UTF-16 with CRLF shrinks by more than half
		return "", errTooLarge
	}
	text := asText(file)
	if !hasPEM(text) && isBinary(file) {
		f, err := readDER(file)
		if err != nil {
			return "", err
		}
		text = f.pem()
	}
	if _, err := readFile([]byte(text)); err != nil {
		return "", err
	}
	return text, nil
}

// readFile reads PEM or DER, or either of them in base64.
func readFile(data []byte) (file, error) {
	if len(data) > MaxPEMBytes {
		return nil, errTooLarge
	}
	if f, ok := readPlainPEM(data); ok {
		return f, nil
	}
	text := asText(data)
	if strings.TrimSpace(text) == "" {
		return nil, errors.New("it is empty")
	}
	if decoded, ok := decodeBase64(strings.Trim(unescape(text), "\"'` \t\n")); ok {
		data, text = decoded, asText(decoded)
	}
	switch {
	case hasPEM(text):
		return readPEM(text)
	case isBinary(data):
		return readDER(data)
	}
	return nil, errors.New(`it is neither PEM nor DER; give the file's contents, from its "-----BEGIN" line on`)
}

// asText decodes data as well as it can. PEM itself is ASCII, so a stray byte
// between blocks, such as a name in Latin-1, is no reason to refuse a file.
func asText(data []byte) string {
	if text, err := textutil.Decode(data); err == nil {
		return text
	}
	return strings.ReplaceAll(strings.ToValidUTF8(string(data), "?"), "\x00", " ")
}

// isBinary reports whether data starts like a DER sequence, whole or not, and
// not like text that happens to start with "0".
func isBinary(data []byte) bool {
	return len(data) > 2 && data[0] == tagSequence && (data[1] >= 0x80 || data[2] == tagInteger || data[2] == tagSequence)
}

func readDER(der []byte) (file, error) {
	var f file
	for len(bytes.TrimSpace(der)) > 0 {
		it, err := readItem(der)
		if err != nil {
			return nil, fmt.Errorf("it %w", err)
		}
		f = append(f, it)
		der = der[len(it.der):]
	}
	return f, nil
}

// errDamaged, like every error of readItem, lacks a subject.
var errDamaged = errors.New("is damaged or cut short; copy the whole file again")

// readItem reads the item that der starts with.
func readItem(der []byte) (item, error) {
	switch k := identifyContainer(der); k {
	case kindPKCS12:
		return item{}, fmt.Errorf("is %s, which is not supported; convert it with `openssl pkcs12 -in FILE -nodes -out site.pem`", k)
	case kindPKCS7:
		return item{}, fmt.Errorf("is %s, which is not supported; convert it with `openssl pkcs7 -print_certs -in FILE -out chain.pem`, adding `-inform DER` for a binary file", k)
	}
	e, ok := first(der)
	if !ok {
		return item{}, errDamaged
	}
	k := identify(e)
	if k == kindUnknown {
		return item{}, errors.New("is damaged, or is neither a certificate nor a key")
	}
	return item{k, e.raw}, nil
}

// of returns the distinct items of one kind.
func (f file) of(k kind) [][]byte {
	var ders [][]byte
	for _, it := range f {
		if it.kind == k && !slices.ContainsFunc(ders, func(der []byte) bool { return bytes.Equal(der, it.der) }) {
			ders = append(ders, it.der)
		}
	}
	return ders
}

// hasKey reports whether f holds a private key, encrypted or not.
func (f file) hasKey() bool {
	return slices.ContainsFunc(f, func(it item) bool { return it.kind == kindKey || it.kind == kindEncryptedKey })
}

// lacks returns the error for a file that holds something else than was wanted.
func (f file) lacks(want kind) error {
	found, fix := f[len(f)-1].kind, "check that this is the right file"
	switch {
	case want == kindCertificate && found == kindRequest:
		fix = "give the certificate that the CA sent in reply"
	case want == kindCertificate && f.hasKey():
		fix = "check that the certificate and key are not swapped"
	}
	return fmt.Errorf("expected %s but found %s; %s", want, found, fix)
}

// pem encodes items that were read from DER.
func (f file) pem() string {
	labels := map[kind]string{
		kindCertificate:  labelCertificate,
		kindKey:          labelKey,
		kindEncryptedKey: "ENCRYPTED PRIVATE KEY",
		kindPublicKey:    "PUBLIC KEY",
		kindRequest:      "CERTIFICATE REQUEST",
		kindCRL:          "X509 CRL",
	}
	var text []byte
	for _, it := range f {
		text = appendPEM(text, labels[it.kind], it.der)
	}
	return string(text)
}
