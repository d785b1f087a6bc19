// Package sheet reads and writes CSV as spreadsheets and people treat it.
//
// It does not read with encoding/csv, which takes in the rest of a file for one quote
// that is left open, cannot then go back for those rows, and refuses a space after a quote.
package sheet

import (
	"errors"
	"io"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/shingle-proxy/shingle/internal/util/textutil"
)

// MaxRowBytes is the size of the largest row.
const MaxRowBytes = 8 << 20

// maxRowLines bounds the search for a closing quote among short lines.
const maxRowLines = 20_000

// Separators are those that a file may have between its cells.
const Separators = ",;\t|"

// A Row is one record, which has several lines if a quoted cell does.
type Row struct {
	Line, LastLine int
	// Cells have no quotes, and no space at their ends.
	Cells []string
	// Guessed is that of any of its lines.
	Guessed bool
	// Err says why the row could not be read. It never quotes the file.
	Err error
}

// Blank reports whether the row was read and has nothing in it.
func (r Row) Blank() bool {
	return r.Err == nil && !slices.ContainsFunc(r.Cells, func(cell string) bool { return cell != "" })
}

var (
	errOpenQuote  = errors.New(`a quote opens a cell and is not closed at its end; close it, and write a quote within a cell as ""`)
	errAfterQuote = errors.New(`text follows the quote that closes a cell; write a quote within a cell as ""`)
	// ErrGarbled is the error of a row that is not valid in the file's encoding.
	ErrGarbled = errors.New("it has a NUL, or bytes in another encoding than the lines before it; save the file as UTF-8")
)

// A Reader reads rows.
type Reader struct {
	Separator byte

	lines *textutil.Lines
	ahead []textutil.Line // read, and not yet part of a row
	err   error           // what follows ahead
}

// NewReader returns a reader of lines, with commas between their cells.
func NewReader(lines *textutil.Lines) *Reader { return &Reader{Separator: ',', lines: lines} }

// Peek returns the line that is n after the next, and leaves it to be read.
func (r *Reader) Peek(n int) (textutil.Line, error) {
	for len(r.ahead) <= n {
		if r.err != nil {
			return textutil.Line{}, r.err
		}
		var line textutil.Line
		line, r.err = r.lines.Next()
		if r.err == nil {
			r.ahead = append(r.ahead, line)
		}
	}
	return r.ahead[n], nil
}

// Skip passes over n lines that were peeked at.
func (r *Reader) Skip(n int) {
	if n == len(r.ahead) {
		r.ahead = r.ahead[:0]
	} else {
		r.ahead = r.ahead[n:]
	}
}

// Next returns the next row, or [io.EOF]. A row whose quote is left open is only its
// first line, so the rows after it are not lost.
func (r *Reader) Next() (Row, error) {
	row, err := r.PeekRow(0)
	if err == nil {
		r.Skip(row.LastLine - row.Line + 1)
	}
	return row, err
}

// PeekRow returns the row that starts at the line of [Reader.Peek].
func (r *Reader) PeekRow(n int) (Row, error) {
	line, err := r.Peek(n)
	if err != nil {
		return Row{}, err
	}
	row := Row{Line: line.Number, LastLine: line.Number, Guessed: line.Guessed}
	rest, size, garbled := line.Text, len(line.Text), line.Garbled
	broken := func(err error) (Row, error) {
		if row.LastLine > row.Line {
			err = errOpenQuote // and what seemed to close it is another row's
		}
		return Row{Line: row.Line, LastLine: row.Line, Err: err}, nil
	}
	for more := true; more; {
		var quoted bool
		rest, quoted = strings.CutPrefix(strings.TrimLeftFunc(rest, r.isPadding), `"`)
		if !quoted {
			var cell string
			cell, rest, more = strings.Cut(rest, string(r.Separator))
			row.Cells = append(row.Cells, Trim(cell))
			continue
		}

		var cell strings.Builder
		for closed := false; !closed; {
			text, after, found := strings.Cut(rest, `"`)
			cell.WriteString(text)
			if found {
				var doubled bool
				rest, doubled = strings.CutPrefix(after, `"`)
				if doubled {
					cell.WriteByte('"')
				}
				closed = !doubled
				continue
			}
			n++
			line, err = r.Peek(n)
			size += len(line.Text) + 1
			switch {
			case errors.Is(err, io.EOF), size > MaxRowBytes, line.Number-row.Line > maxRowLines:
				return broken(errOpenQuote)
			case err != nil:
				return Row{}, err
			}
			cell.WriteByte('\n')
			rest, row.LastLine = line.Text, line.Number
			garbled, row.Guessed = garbled || line.Garbled, row.Guessed || line.Guessed
		}
		row.Cells = append(row.Cells, Trim(cell.String()))
		rest, more = strings.CutPrefix(strings.TrimLeftFunc(rest, r.isPadding), string(r.Separator))
		if !more && rest != "" {
			return broken(errAfterQuote)
		}
	}
	if garbled {
		row.Cells, row.Err = nil, ErrGarbled
	}
	return row, nil
}

func (r *Reader) isPadding(c rune) bool { return c != rune(r.Separator) && isSpace(c) }

// isSpace takes in the marks of no width that come with text copied from a web page.
func isSpace(c rune) bool {
	return unicode.IsSpace(c) || c == '\u200b' || c == '\ufeff' || c == '\u200e' || c == '\u200f'
}

// Trim returns text with no space of any kind at its ends.
func Trim(text string) string { return strings.TrimFunc(text, isSpace) }

// separatorLine is how a file tells Excel its separator.
var separatorLine = regexp.MustCompile(`(?i)^"?sep=([[:punct:]\t])"?[,;\s]*$`)

// Announced returns the separator that a file's first line names, and passes over that line. If it
// names none, it returns all the [Separators].
func (r *Reader) Announced() string {
	if line, err := r.Peek(0); err == nil {
		if m := separatorLine.FindStringSubmatch(line.Text); m != nil && m[1] != `"` {
			r.Skip(1)
			return m[1]
		}
	}
	return Separators
}
