package siteconfig

import (
	"errors"
	"regexp"
	"regexp/syntax"
	"strings"
)

const (
	maxRegexLength = 256
	// maxRegexSize bounds an estimate, from above, of the instructions that RE2 compiles
	// an expression to. Envoy's own limit is about three times this.
	maxRegexSize = 350
)

// unicodeEscape finds \p, \P and \x{...}. Go reads an expression as Unicode, and Envoy
// has RE2 read it as bytes.
var unicodeEscape = regexp.MustCompile(`(^|[^\\])(\\\\)*\\([pP]|x\{)`)

func (r *report) regex(field, text string) {
	switch {
	case text == "":
		r.add(field, `is empty; remove it, or write "^$" to match only empty text`)
	case len(text) > maxRegexLength:
		r.add(field, "is %d bytes long; the limit is %d", len(text), maxRegexLength)
	case strings.ContainsFunc(text, func(c rune) bool { return c < ' ' || c > '~' }), unicodeEscape.MatchString(text):
		r.add(field, `may hold only printable ASCII, and no \p or \x{} escapes; a request has the rest percent-encoded`)
	default:
		re, err := syntax.Parse(text, syntax.Perl)
		if bad, ok := errors.AsType[*syntax.Error](err); ok {
			r.add(field, "is not a valid RE2 expression: %s in %q", bad.Code, bad.Expr)
		} else if size := ProgramSize(re); size > maxRegexSize {
			r.add(field, `is too complex: its size is %d and the limit is %d; a count such as {100} multiplies what it repeats, so use "+" or a smaller count`,
				size, maxRegexSize)
		}
	}
}

// ProgramSize counts as RE2 does, with an instruction for each range of a class where Go
// has one for all. It cannot overflow, as the parser holds nested counts to 1,000 in all.
func ProgramSize(re *syntax.Regexp) (size int) {
	for _, sub := range re.Sub {
		size += ProgramSize(sub)
	}
	switch re.Op {
	case syntax.OpLiteral:
		if re.Flags&syntax.FoldCase != 0 {
			return 2 * len(re.Rune)
		}
		return len(re.Rune)
	case syntax.OpCharClass:
		return max(len(re.Rune)/2, 1)
	case syntax.OpAnyCharNotNL:
		return 2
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
