package certs

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

var (
	// marker matches a BEGIN or END line anywhere. It leaves the closing dashes,
	// which the next marker may share.
	marker = regexp.MustCompile(`--\s?(BEGIN|END)\s+([A-Z0-9#]+(?:\s+[A-Z0-9#]+)*)`)
	// remnant matches what a block leaves when it loses its markers: the start
	// of one, or the base64 of the start of a DER sequence.
	remnant = regexp.MustCompile(`----(?:B|BE|BEG|BEGI|BEGIN)\s*$|\bM[A-I][A-Za-z0-9+/]{58}`)

	plainLabels = []string{labelCertificate, labelKey, "EC " + labelKey, "RSA " + labelKey}

	// escapes undoes what JSON, shells and word processors do to PEM.
	escapes = strings.NewReplacer(
		`\\n`, "\n", `\n`, "\n", `\\r`, "\n", `\r`, "\n", `\t`, " ",
		`\/`, "/", `\u002B`, "+", `\u002b`, "+", `\u003D`, "=", `\u003d`, "=",
		"\u2013", "--", "\u2014", "--", "\u00a0", " ",
	)
)

func unescape(text string) string { return escapes.Replace(text) }

func hasPEM(text string) bool { return marker.MatchString(unescape(text)) }

// readPlainPEM reads certificates and keys that are written as programs write them, and
// reports false for anything else. It agrees with [readPEM], whose leniency costs more
// than all the cryptography of an upload.
func readPlainPEM(data []byte) (f file, ok bool) {
	for len(data) > 0 {
		rest, begins := bytes.CutPrefix(data, []byte("-----BEGIN "))
		label, rest, _ := bytes.Cut(rest, []byte("-----"))
		body, rest, ends := bytes.Cut(rest, []byte("-----END "+string(label)+"-----"))
		if !begins || !ends || !slices.Contains(plainLabels, string(label)) {
			return nil, false
		}
		der, err := base64.StdEncoding.AppendDecode(nil, body) // which skips line breaks
		if err != nil {
			return nil, false
		}
		it, err := readItem(der)
		if err != nil || len(it.der) < len(der) {
			return nil, false
		}
		f, data = append(f, it), bytes.TrimLeft(rest, "\r\n")
	}
	return f, len(f) > 0
}

// readPEM reads every block in text, however its lines are laid out. Unlike
// encoding/pem it never skips a bad block: a chain that silently lost its
// intermediate would work in some browsers and fail in others.
func readPEM(text string) (file, error) {
	text = unescape(text)
	var f file
	for {
		outside, word, label, rest := nextMarker(text)
		if word == "END" || remnant.MatchString(outside) {
			return nil, fmt.Errorf("PEM block %d has no proper BEGIN line; copy the whole file again", len(f)+1)
		}
		if word == "" {
			return f, nil
		}
		body, word, _, rest := nextMarker(rest)
		if word != "END" || !strings.HasPrefix(strings.TrimLeft(rest, " "), "-") {
			return nil, fmt.Errorf("PEM block %d is cut short, with no proper END line; copy the whole file again", len(f)+1)
		}
		it, err := readBlock(label, body)
		if err != nil {
			return nil, fmt.Errorf("PEM block %d %w", len(f)+1, err)
		}
		f, text = append(f, it), rest
	}
}

// nextMarker cuts text around its first marker. If there is none, word is "".
func nextMarker(text string) (before, word, label, after string) {
	m := marker.FindStringSubmatchIndex(text)
	if m == nil {
		return text, "", "", ""
	}
	return text[:m[0]], text[m[2]:m[3]], text[m[4]:m[5]], text[m[1]:]
}

// readBlock reads what lies between two markers. Its errors lack a subject.
func readBlock(label, body string) (item, error) {
	switch {
	case strings.HasSuffix(label, "PARAMETERS"):
		return item{kind: kindParameters}, nil
	case strings.Contains(body, "DEK-Info:"): // RFC 1421, as in `openssl rsa -aes256`
		return item{kind: kindEncryptedKey}, nil
	case strings.HasPrefix(label, "OPENSSH"):
		return item{}, errors.New("is an OpenSSH key; give the key that the certificate was requested with")
	}
	der, ok := decodeBase64(strings.Trim(body, "- "))
	if !ok {
		return item{}, errDamaged
	}
	it, err := readItem(der)
	// OpenSSL appends its trust settings to a TRUSTED CERTIFICATE.
	if err == nil && len(it.der) < len(der) && !strings.HasPrefix(label, "TRUSTED") {
		return item{}, errDamaged
	}
	return it, err
}

// decodeBase64 ignores space, invisible characters and padding.
func decodeBase64(s string) ([]byte, bool) {
	s = strings.Map(func(r rune) rune {
		if unicode.IsSpace(r) || unicode.Is(unicode.Cf, r) {
			return -1
		}
		return r
	}, s)
	data, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(s, "="))
	return data, err == nil
}
