package transfer

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/shingle-proxy/shingle/internal/cli/sheet"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/internal/util/textutil"
)

// quotable reports whether a hostname or path is safe to repeat. Even a few characters
// of a key are too many, and no encoding of one has a dot.
func quotable(text string) bool {
	return strings.Contains(text, ".") && !strings.Contains(text, "-----") && textutil.Scrub(text) == text
}

// pastedURL is an address as a browser gives it, if it has no more than a name.
var pastedURL = regexp.MustCompile(`(?i)^(?:https?://)?([^/]+?)(?::443|:80)?/?$`)

func parseHostname(text string) (hostname.Name, error) {
	text = sheet.Trim(text)
	if strings.ContainsAny(text, ":/") {
		if m := pastedURL.FindStringSubmatch(text); m != nil {
			text = m[1]
		}
	}
	name, err := hostname.Parse(text)
	if err != nil && text != "" && !quotable(text) {
		err = errors.New(`it is not a hostname; give a full one, such as "shop.example.com"`)
	}
	return name, err
}

var (
	errID       = errors.New("an id has from 1 to 63 lower-case letters, digits and inner hyphens")
	errNoteKey  = errors.New("a key of metadata has from 1 to 63 letters, digits, and inner hyphens or underscores")
	errNoteForm = errors.New(`give a JSON object, such as {"plan":"pro"}, or use a column for each key, such as metadata.plan`)
)

// parseTenant reads "acme" or "tenants/acme", and returns the id.
func parseTenant(text string) (string, error) {
	if id := strings.TrimPrefix(text, "tenants/"); model.ValidID(id) {
		return id, nil
	}
	return "", fmt.Errorf("%w; to have ids of another form made into such, give --tenant-from tenant", errID)
}

// A siteRef has no tenant if it means the row's own.
type siteRef struct{ tenant, id string }

// parseSite reads "web", "acme/web" or "tenants/acme/sites/web".
func parseSite(text string) (siteRef, error) {
	parts := strings.SplitN(text, "/", 5)
	for _, part := range parts {
		if !model.ValidID(part) {
			return siteRef{}, fmt.Errorf("give SITE or TENANT/SITE, where %w", errID)
		}
	}
	switch {
	case len(parts) == 1:
		return siteRef{id: text}, nil
	case len(parts) == 2:
		return siteRef{parts[0], parts[1]}, nil
	case len(parts) == 4 && parts[0] == "tenants" && parts[2] == "sites":
		return siteRef{parts[1], parts[3]}, nil
	}
	return siteRef{}, errors.New("give SITE or TENANT/SITE")
}

func parseStatus(text string) (int32, error) {
	n, err := strconv.ParseInt(strings.TrimSuffix(text, ".0"), 10, 32) // as a column with gaps leaves pandas
	if err != nil {
		return 0, errors.New("give an HTTP status as a whole number")
	}
	return int32(n), nil
}
