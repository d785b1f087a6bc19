package cli

import (
	"bytes"
	"io"
	"strings"
	"unicode"

	"golang.org/x/text/width"

	"github.com/shingle-proxy/shingle/internal/util/textutil"
)

const (
	tableBatch = 1000 // rows that are held back to be measured together
	columnGap  = 2
)

// A table writes aligned rows in bounded memory. A later batch of rows may widen
// a column, but never narrows it.
type table struct {
	w      io.Writer
	rows   [][]string
	widths []int
	err    error // the first failed write
}

func newTable(w io.Writer) *table { return &table{w: w} }

// add takes a row, whose cells may hold any text.
func (t *table) add(cells ...string) {
	for i, cell := range cells {
		if i == len(t.widths) {
			t.widths = append(t.widths, 0)
		}
		cells[i] = printable(cell)
		t.widths[i] = max(t.widths[i], displayWidth(cells[i]))
	}
	t.rows = append(t.rows, cells)
	if len(t.rows) == tableBatch {
		t.err = t.flush()
	}
}

func (t *table) flush() error {
	if t.err != nil {
		return t.err
	}
	var out bytes.Buffer
	for _, row := range t.rows {
		last := len(row) - 1
		for i, cell := range row[:last] {
			out.WriteString(cell + strings.Repeat(" ", t.widths[i]-displayWidth(cell)+columnGap))
		}
		out.WriteString(row[last] + "\n")
	}
	t.rows = t.rows[:0]
	_, err := out.WriteTo(t.w)
	return err
}

// displayWidth returns how many cells of a terminal printable text takes.
func displayWidth(text string) int {
	n := 0
	for _, r := range text {
		switch kind := width.LookupRune(r).Kind(); {
		case unicode.In(r, unicode.Mn, unicode.Me):
		case kind == width.EastAsianWide, kind == width.EastAsianFullwidth:
			n += 2
		default:
			n++
		}
	}
	return n
}

func printable(text string) string { return textutil.Printable(text) }

func printableLines(text string) string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = printable(line)
	}
	return strings.Join(lines, "\n")
}
