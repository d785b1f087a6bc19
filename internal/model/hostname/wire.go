package hostname

import "strings"

// FromWire returns the exact name that a client asked for in an SNI or in a
// Host without its port. It folds case, drops one final dot and reports false
// for anything else that is not canonical. It allocates only to fold case.
//
// Punycode is taken on trust. A name with a bad "xn--" label is harmless here:
// [Parse] refuses it, so it equals no name that was ever stored.
func FromWire(s string) (Name, bool) {
	s = strings.TrimSuffix(s, ".")
	if len(s) > maxName {
		return Name{}, false
	}
	var last string
	for label := range strings.SplitSeq(s, ".") {
		if label == "" || len(label) > maxLabel || hasEdgeHyphen(label) || indexIllegal(label) >= 0 {
			return Name{}, false
		}
		last = label
	}
	if isNumeric(last) || last == s && !strings.EqualFold(s, localhost) {
		return Name{}, false
	}
	return Name{strings.ToLower(s)}, true
}

// indexIllegal returns the index of the first byte that no label may hold, or -1.
// Underscores are not legal in host names, but resolvers and browsers take them
// and people use them.
func indexIllegal(label string) int {
	for i := range len(label) {
		switch c := label[i]; {
		case 'a' <= c && c <= 'z', 'A' <= c && c <= 'Z', '0' <= c && c <= '9', c == '-', c == '_':
		default:
			return i
		}
	}
	return -1
}

func hasEdgeHyphen(label string) bool {
	return strings.HasPrefix(label, "-") || strings.HasSuffix(label, "-")
}

func isNumeric(s string) bool {
	for i := range len(s) {
		if s[i] < '0' || s[i] > '9' {
			return false
		}
	}
	return s != ""
}
