package hostname

import (
	"errors"
	"fmt"
	"net/netip"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/idna"
)

const (
	maxInput  = 4 * (maxName + 1) // every character in its longest UTF-8 form
	maxQuoted = 80                // characters of the input that an error repeats
)

// lookup is UTS 46 as browsers apply it. Its own rules for ASCII and hyphens
// would refuse names in daily use, such as "r3---sn-abc.example.com", so
// checkLabel applies ours.
var lookup = idna.New(
	idna.MapForLookup(),
	idna.BidiRule(),
	idna.Transitional(false),
	idna.StrictDomainName(false),
	idna.CheckHyphens(false),
)

// dots maps the full stops that UTS 46 accepts between labels.
var dots = strings.NewReplacer("\u3002", ".", "\uff0e", ".", "\uff61", ".")

// Parse reads a hostname or wildcard as a person would write it. It trims
// space, folds case, drops one final dot and encodes international labels.
// Its errors are fit to show to that person, however long or odd the input.
func Parse(s string) (Name, error) {
	s = strings.TrimSpace(s)
	if s == "" {
		return Name{}, errors.New(`hostname is empty; give one such as "shop.example.com"`)
	}
	canonical, err := canonicalize(s)
	if err != nil {
		return Name{}, fmt.Errorf("hostname %s %w", quote(s), err)
	}
	return Name{canonical}, nil
}

// MustParse is [Parse] for constants and tests. It panics on an error.
func MustParse(s string) Name {
	n, err := Parse(s)
	if err != nil {
		panic(err)
	}
	return n
}

// canonicalize does the work of Parse. Its errors, and those of the checks
// below, complete a sentence whose subject is the name.
func canonicalize(s string) (string, error) {
	if len(s) > maxInput {
		return "", fmt.Errorf("is longer than %d characters", maxName)
	}
	if !utf8.ValidString(s) {
		return "", errors.New("is not valid UTF-8")
	}
	s = strings.TrimSuffix(dots.Replace(strings.Map(revised, s)), ".")
	if err := checkNotAddress(s); err != nil {
		return "", err
	}

	base, wildcard := strings.CutPrefix(s, wildcardPrefix)
	base, err := toASCII(base)
	if err != nil {
		return "", err
	}
	labels := strings.Split(base, ".")
	for _, label := range labels {
		if err := checkLabel(label); err != nil {
			return "", err
		}
	}

	s = base
	if wildcard {
		s = wildcardPrefix + base
	}
	switch {
	case len(s) > maxName:
		return "", fmt.Errorf("is %d characters long; the limit is %d", len(s), maxName)
	case isNumeric(labels[len(labels)-1]):
		return "", errors.New("ends in a number, like an IP address; give a DNS name")
	case len(labels) == 1 && wildcard:
		return "", errors.New(`is too wide; a wildcard needs two labels after the "*", as in "*.example.com"`)
	case len(labels) == 1 && s != localhost:
		return "", errors.New(`has only one label; give the full name, such as "shop.example.com"`)
	}
	return s, nil
}

// checkNotAddress recognises the things that people give in place of a name.
func checkNotAddress(s string) error {
	if strings.ContainsAny(s, `/\?#`) {
		return errors.New("looks like a URL; give the name alone, with no scheme or path")
	}
	_, addrErr := netip.ParseAddr(strings.Trim(s, "[]"))
	_, addrPortErr := netip.ParseAddrPort(s)
	if addrErr == nil || addrPortErr == nil {
		return errors.New("is an IP address; give a DNS name")
	}
	if _, port, _ := strings.Cut(s, ":"); isNumeric(port) {
		return errors.New("has a port; give the name alone")
	}
	return nil
}

// toASCII maps s by UTS 46 and encodes its international labels.
func toASCII(s string) (string, error) {
	for label := range strings.SplitSeq(strings.ToLower(s), ".") {
		// Decoding alone would let some bad labels turn into other, good ones.
		if strings.HasPrefix(label, acePrefix) {
			if again, err := lookup.ToASCII(label); err != nil || again != label {
				return "", fmt.Errorf("has a label, %s, that is not valid punycode", quote(label))
			}
		}
	}
	ascii, err := lookup.ToASCII(s)
	if err == nil {
		// The first pass misses the bidi rule for characters, such as "ℵ", that
		// run right to left only once they are mapped.
		ascii, err = lookup.ToASCII(ascii)
	}
	if err != nil {
		return "", errors.New("is not a valid international name; IDNA forbids one of its characters, or their order")
	}
	return ascii, nil
}

// checkLabel checks one label of toASCII's result.
func checkLabel(label string) error {
	decoded := Name{label}.Unicode()
	switch i := indexIllegal(label); {
	case label == "":
		return errors.New("has an empty label; remove the extra dot")
	case strings.Contains(label, "*"):
		return errors.New(`has a misplaced "*"; it must be the whole first label, as in "*.example.com"`)
	case i >= 0:
		return fmt.Errorf("contains %q; use only letters, digits, hyphens and underscores", label[i])
	case len(label) > maxLabel:
		return fmt.Errorf("has a label of %d characters; the limit is %d", len(label), maxLabel)
	case hasEdgeHyphen(label), hasEdgeHyphen(decoded):
		return fmt.Errorf("has a label, %s, that starts or ends with a hyphen", quote(decoded))
	}
	return nil
}

// quote makes input safe to repeat in an error.
func quote(s string) string {
	if utf8.RuneCountInString(s) > maxQuoted {
		return fmt.Sprintf("%.*q...", maxQuoted, s)
	}
	return strconv.Quote(s)
}
