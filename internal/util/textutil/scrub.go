package textutil

import (
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	maxScrubInput  = 64 << 10
	maxScrubOutput = 1 << 10
	redacted       = "[redacted]"

	// binaryByte is a byte that is not text: escaped, or replaced by Scrub.
	binaryByte = `(?:\\+(?:[0-7]{3}|x[[:xdigit:]]{2}|u[[:xdigit:]]{4})|\x{fffd})`
	base64Char = `(?:[\w+/-]|\\/)`
)

// The smallest secret is 32 bytes: 64 hex digits, or 43 in base64.
var (
	secrets = []*regexp.Regexp{
		regexp.MustCompile(`(?s)-*BEGIN[^-]{1,30}PRIVATE.{1,3}KEY.*?(?:END[^-]{1,30}PRIVATE.{1,3}KEY-*|$)`),
		regexp.MustCompile(`(?s)(?:` + binaryByte + `.{0,32}?){5,}` + binaryByte + `[^\s"]*`),
		regexp.MustCompile(`\b(?:(?:0x)?[[:xdigit:]]{1,3}(?:[:,\s]|\\+n)+){12,}(?:0x)?[[:xdigit:]]{1,3}\b`),
	}
	// These take in the following lines, as the last may be short.
	hexRun    = regexp.MustCompile(`[[:xdigit:]]{48,}(?:(?:\n|\\+n)[[:xdigit:]]+\b)*`)
	base64Run = regexp.MustCompile(base64Char + `{40,}(?:(?:\n|\\+[nr])+` + base64Char + `+)*(?: ` + base64Char + `+=)?=*`)

	camelCase = regexp.MustCompile(`^(?:[\s_/-]*[A-Z]?[a-z]{2,}[0-9]*)+=?$`)
)

// Scrub makes text from elsewhere, such as an Envoy's reason for rejecting a
// resource, safe to log or show. It removes whatever could be a private key in
// any usual encoding, and returns one line of valid UTF-8 of at most 1 KiB. It
// errs towards removing: certificates and SHA-256 sums go too.
func Scrub(text string) string {
	text = strings.Map(func(r rune) rune {
		switch {
		case r == '\n', r == '\r':
			return '\n'
		case unicode.IsSpace(r):
			return ' '
		case !unicode.IsPrint(r):
			return utf8.RuneError
		}
		return r
	}, text[:min(len(text), maxScrubInput)])

	for _, secret := range secrets {
		text = secret.ReplaceAllLiteralString(text, redacted)
	}
	text = base64Run.ReplaceAllStringFunc(text, func(run string) string {
		if looksRandom(run) {
			return redacted
		}
		return run
	})
	text = hexRun.ReplaceAllLiteralString(text, redacted)

	return Clip(strings.ReplaceAll(text, "\n", " "), maxScrubOutput)
}

// looksRandom tells base64 from the long words in messages: hostnames, paths,
// CONSTANT_NAMES and TypeNames.
func looksRandom(run string) bool {
	var upper, lower int
	for _, r := range run {
		switch {
		case unicode.IsUpper(r):
			upper++
		case unicode.IsLower(r):
			lower++
		}
	}
	return min(upper, lower) > 2 && !camelCase.MatchString(run)
}
