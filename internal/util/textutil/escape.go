package textutil

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
)

// Printable returns text as one line that cannot command a terminal. Controls, and marks
// that hide or reorder text, are spelled as in Go.
func Printable(text string) string {
	return escape(text, func(r rune) string { return strings.Trim(strconv.QuoteRune(r), "'") })
}

// PrintableJSON is [Printable] for compact JSON, whose meaning it keeps. JSON's own escapes let
// through some controls that a terminal obeys, such as U+009B.
func PrintableJSON(text string) string {
	return escape(text, func(r rune) string {
		var out strings.Builder
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
		return out.String()
	})
}

// escape replaces each rune of text that is not graphic with its spelling.
func escape(text string, spell func(rune) string) string {
	var out strings.Builder
	for _, r := range text {
		if unicode.IsGraphic(r) {
			out.WriteRune(r)
		} else {
			out.WriteString(spell(r))
		}
	}
	return out.String()
}
