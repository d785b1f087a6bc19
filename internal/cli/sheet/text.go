package sheet

import (
	"regexp"
	"strings"
	"unicode/utf8"
)

const mark = "'"

// numeric matches what a spreadsheet may take for a number, a sum of money, a date or a
// time, if it has a digit: its only words are those that such things have.
var numeric = regexp.MustCompile(`(?i)^(?:\PL|(?:[etz]|[ap]m|(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)\pL*)(?:\PL|$))+$`)

// Protect returns a cell that a spreadsheet leaves as text, and that [Text] turns back
// into text. Whatever would be taken for a formula, a number, a date or a truth value gets an
// apostrophe before it, and so does empty text. One after it keeps space at its end.
func Protect(text string) string {
	first, _ := utf8.DecodeRuneInString(text)
	last, _ := utf8.DecodeLastRuneInString(text)
	switch {
	case text == "":
	case strings.ContainsRune("=+-@#'＝＋－＠", first), isSpace(first), isSpace(last):
	case strings.EqualFold(text, "true"), strings.EqualFold(text, "false"):
	case strings.ContainsAny(text, "0123456789") && numeric.MatchString(text):
	default:
		return text
	}
	if isSpace(last) || last == '\'' {
		return mark + text + mark
	}
	return mark + text
}

// Text undoes [Protect]. An apostrophe that it would not have added is part of the text.
func Text(cell string) string {
	if text, ok := strings.CutPrefix(cell, mark); ok {
		text = strings.TrimSuffix(text, mark)
		if Protect(text) == cell {
			return text
		}
	}
	return cell
}

// AppendRow appends a line of cells with commas between them. It quotes a cell that has any of
// the [Separators], as a spreadsheet may have been told to split at several.
func AppendRow(b []byte, cells []string) []byte {
	for i, cell := range cells {
		if i > 0 {
			b = append(b, ',')
		}
		if strings.ContainsAny(cell, Separators+"\"\r\n") {
			cell = `"` + strings.ReplaceAll(cell, `"`, `""`) + `"`
		}
		b = append(b, cell...)
	}
	return append(b, '\n')
}
