package siteconfig

import (
	"regexp"
	"regexp/syntax"
	"strings"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
)

var (
	// capture finds $1 to $9, with or without braces, and the $$ that stands for a dollar sign.
	capture = regexp.MustCompile(`\$(\$|[1-9]|\{[1-9]\})`)
	// notCapture finds what other proxies would take for one.
	notCapture = regexp.MustCompile(`\$(0|[1-9]\d|\{([^1-9]|.[^}]))`)
	// targetParts splits a redirect's URL around its path.
	targetParts = regexp.MustCompile(`^((?:[A-Za-z]+://[^/?#]*)?)([^?#]*)(.*)$`)
)

// A Template is a new path in which captures stand for the groups of a route's regex.
type Template struct {
	// Regex matches the whole of the paths that the route takes.
	Regex string
	text  string
}

// NewTemplate returns nil if path is literal. In a stored site, that is also so if the route lacks
// the groups, as releases without captures let any "$" through.
func NewTemplate(path string, m *shinglev1.RouteMatch) *Template {
	if !capture.MatchString(path) || highestCapture(path) > groups(m) {
		return nil
	}
	return &Template{Regex: "^(?:" + m.GetRegex() + ")$", text: path}
}

// Expand returns the path, with what group returns for each capture's digit.
func (t *Template) Expand(group func(digit byte) string) string {
	return capture.ReplaceAllStringFunc(t.text, func(text string) string {
		if digit := strings.Trim(text, "${}"); digit != "" {
			return group(digit[0])
		}
		return "$"
	})
}

// SplitTarget returns a redirect's URL in three parts, of which the second is its path.
func SplitTarget(url string) (before, path, after string) {
	parts := targetParts.FindStringSubmatch(url)
	return parts[1], parts[2], parts[3]
}

func highestCapture(text string) (n int) {
	for _, found := range capture.FindAllString(text, -1) {
		if digit := strings.Trim(found, "${}"); digit != "" {
			n = max(n, int(digit[0]-'0'))
		}
	}
	return n
}

// groups returns how many a match's regex has, or -1 if it has no regex that can be put in a group.
func groups(m *shinglev1.RouteMatch) int {
	re, err := syntax.Parse("(?:"+m.GetRegex()+")", syntax.Perl)
	if err != nil || m.GetRegex() == "" {
		return -1
	}
	return re.MaxCap()
}

// captures refuses any that would not be filled in.
func (r *report) captures(field, path string, m *shinglev1.RouteMatch) {
	switch n := highestCapture(path); {
	case n > 0 && n > groups(m):
		r.add(field, `has $%d, and the route has no match.regex with that many groups in "(" and ")"; write a real dollar sign as "%%24"`, n)
	case groups(m) >= 0 && notCapture.MatchString(path):
		r.add(field, `has a "$" that is no capture; those are $1 to $9, or ${1} to ${9} ahead of a digit`)
	}
}

// noCaptures is for text in which none is filled in.
func (r *report) noCaptures(field, text, instead string) {
	if n := highestCapture(text); n > 0 {
		r.add(field, `has $%d where no capture is filled in; %s, or write a real dollar sign as "%%24"`, n, instead)
	}
}
