package siteconfig

import (
	"errors"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	maxRegexLength = 256
	// MaxRegexSize bounds an estimate, from above, of the instructions that RE2 compiles
	// an expression to. Envoy's own limit is about three times this.
	MaxRegexSize = 350
)

// unicodeClass finds \p and \P, for which Go and RE2 have different names and tables.
var unicodeClass = regexp.MustCompile(`(^|[^\\])(\\\\)*\\[pP]`)

func (r *report) regex(field, text string) {
	switch {
	case text == "":
		r.add(field, `is empty; remove it, or write "^$" to match only empty text`)
	case len(text) > maxRegexLength:
		r.add(field, "is %d bytes long; the limit is %d", len(text), maxRegexLength)
	case strings.ContainsFunc(text, func(c rune) bool { return c < ' ' || c > '~' }), unicodeClass.MatchString(text):
		r.add(field, `may hold only printable ASCII, and no \p classes; a request has the rest percent-encoded`)
	default:
		re, err := syntax.Parse(text, syntax.Perl)
		if bad, ok := errors.AsType[*syntax.Error](err); ok {
			r.add(field, "is not a valid RE2 expression: %s in %q", bad.Code, bad.Expr)
		} else if size := programSize(re); size > MaxRegexSize {
			r.add(field, `is too complex: its size is %d and the limit is %d; a count such as {100} multiplies what it repeats, so use "+" or a smaller count`,
				size, MaxRegexSize)
		}
	}
}

// What a range of characters costs RE2, which works on the bytes of UTF-8 where Go's
// compiler has one instruction for any class.
const (
	allBeyondASCII  = 10
	someBeyondASCII = 64
)

// programSize cannot overflow, as the parser holds nested counts to 1,000 in all.
func programSize(re *syntax.Regexp) (size int) {
	for _, sub := range re.Sub {
		size += programSize(sub)
	}
	switch re.Op {
	case syntax.OpLiteral:
		for _, c := range re.Rune {
			size += rangeSize(c, c)
			for other := unicode.SimpleFold(c); re.Flags&syntax.FoldCase != 0 && other != c; other = unicode.SimpleFold(other) {
				size += rangeSize(other, other)
			}
		}
		return size
	case syntax.OpCharClass:
		for bounds := range slices.Chunk(re.Rune, 2) {
			size += rangeSize(bounds[0], bounds[1])
		}
		return max(size, 1)
	case syntax.OpAnyChar, syntax.OpAnyCharNotNL:
		return 2 + allBeyondASCII
	case syntax.OpConcat:
		return size
	case syntax.OpAlternate:
		return size + len(re.Sub)
	case syntax.OpRepeat:
		if re.Max < 0 {
			return max(re.Min, 1)*size + 2
		}
		return max(re.Max*size+re.Max-re.Min, 1)
	case syntax.OpCapture, syntax.OpStar, syntax.OpPlus, syntax.OpQuest:
		return size + 2
	}
	return 1
}

func rangeSize(low, high rune) int {
	switch {
	case high < utf8.RuneSelf:
		return 1
	case low == high:
		return utf8.UTFMax
	case low <= utf8.RuneSelf && high == unicode.MaxRune:
		return 1 + allBeyondASCII
	}
	return someBeyondASCII
}
