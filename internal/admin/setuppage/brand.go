package setuppage

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
)

// All of these are in a link, whose length they bound.
const (
	maxNameBytes   = 64
	maxLogoBytes   = 512
	maxOriginBytes = 128
	// MaxEmbedOrigins is how many origins may frame one page.
	MaxEmbedOrigins = 8
)

// safeOrigin is the part of the grammar of a content security policy's sources that can be
// given. Browsers treat plain HTTP on loopback as secure, which serves development.
var safeOrigin = regexp.MustCompile(`^(https://(\*\.)?[a-z0-9-]+(\.[a-z0-9-]+)*|http://(([a-z0-9-]+\.)*localhost|127\.0\.0\.1))(:[0-9]{1,5})?$`)

// ParseName checks a platform's name.
func ParseName(text string) (string, error) {
	text = strings.TrimSpace(text)
	if len(text) > maxNameBytes || !utf8.ValidString(text) || strings.ContainsFunc(text, unicode.IsControl) {
		return "", fmt.Errorf("want one line of at most %d bytes", maxNameBytes)
	}
	return text, nil
}

// ParseLogo checks the URL of a logo.
func ParseLogo(text string) (string, error) {
	u, err := url.Parse(strings.TrimSpace(text))
	if err != nil || len(text) > maxLogoBytes || u.User != nil || !safeOrigin.MatchString(originOf(u)) || strings.Contains(u.Host, "*") {
		return "", fmt.Errorf("want an HTTPS URL of at most %d bytes, such as https://example.net/logo.svg", maxLogoBytes)
	}
	return u.String(), nil
}

// ParseOrigin returns an origin that may embed a page, in its usual spelling.
func ParseOrigin(text string) (string, error) {
	origin := strings.ToLower(strings.TrimSuffix(strings.TrimSpace(text), "/"))
	if len(origin) > maxOriginBytes || !safeOrigin.MatchString(origin) {
		return "", fmt.Errorf("want an HTTPS origin with no path, of at most %d bytes, such as https://app.example.net or https://*.example.net", maxOriginBytes)
	}
	return origin, nil
}

// ParseURL returns the URL under which the pages are served, with no final slash.
func ParseURL(text string) (string, error) {
	u, err := url.Parse(strings.TrimSpace(text))
	if err != nil || u.User != nil || strings.ContainsAny(text, "?#*") || !safeOrigin.MatchString(originOf(u)) {
		return "", errors.New("want an HTTPS URL with no query, such as https://connect.example.net")
	}
	return strings.TrimRight(u.String(), "/"), nil
}

func originOf(u *url.URL) string { return u.Scheme + "://" + strings.ToLower(u.Host) }

// A look is a brand as a page uses it.
type look struct {
	Name, Logo string
	Palette    palette
}

// lookOf returns that of a link's brand, with the deployment's for what it leaves unset. Both have been checked.
func lookOf(own, deployment *shinglev1.Brand) look {
	return look{
		Name:    cmp.Or(own.GetDisplayName(), deployment.GetDisplayName()),
		Logo:    cmp.Or(own.GetLogoUrl(), deployment.GetLogoUrl()),
		Palette: paletteOf(rgbOf(cmp.Or(own.GetColor(), deployment.GetColor(), defaultColor))),
	}
}
