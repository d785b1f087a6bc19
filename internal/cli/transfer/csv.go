package transfer

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/shingle-proxy/shingle/internal/cli/sheet"
)

// maxNameBytes is more than any heading or hostname has. The search for headings passes
// over longer cells, such as certificates.
const maxNameBytes = 1024

func readCSV(r *sheet.Reader, yield func(record) bool) error {
	headings, err := findHeadings(r, r.Announced())
	if err != nil {
		return err
	}
	l, odd, err := newLayout(headings.Cells)
	if err != nil {
		return fmt.Errorf("line %d: %w", headings.Line, err)
	}
	remarks := remarker{yield: yield}
	if !remarks.remark(headings.Line, odd...) {
		return nil
	}
	for {
		row, err := r.Next()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case row.Blank(), l.isComment(row), slices.EqualFunc(row.Cells, headings.Cells, strings.EqualFold): // as where files were joined
		case row.Guessed && row.Err == nil && !remarks.remark(row.Line, guessed), !yield(l.csvRecord(row, headings.Cells)):
			return nil
		}
	}
}

// isComment passes over no row whose first cell could be a value, such as "#12".
func (l layout) isComment(row sheet.Row) bool {
	if row.Err != nil || !strings.HasPrefix(row.Cells[0], "#") && !strings.HasPrefix(row.Cells[0], fence) {
		return false
	}
	return filled(row.Cells) == 1 || l[0].known && (l[0].column == colDomain || l[0].column == colKind)
}

func filled(texts []string) (n int) {
	for _, text := range texts {
		if text != "" {
			n++
		}
	}
	return n
}

func (l layout) csvRecord(row sheet.Row, headings []string) record {
	rec := record{line: row.Line, lastLine: row.LastLine, err: row.Err}
	n := min(len(row.Cells), len(l))
	named := len(headings)
	for headings[named-1] == "" {
		named--
	}
	if filled(row.Cells[min(n, named):]) > 0 {
		rec.err = fmt.Errorf("it has %d cells, and the file has headings for %d; put quotes round a cell that holds the separator", len(row.Cells), named)
		return rec
	}
	for i, cell := range row.Cells[:n] {
		row.Cells[i] = sheet.Text(cell)
	}
	l.fill(&rec, row.Cells[:n])
	return rec
}

// findHeadings sets r's separator, and leaves it at the first row. The headings are those of
// the line with the most known ones, so that a title such as "Domains" is not taken for them.
// A plain list of names is given the heading that it lacks.
func findHeadings(r *sheet.Reader, separators string) (sheet.Row, error) {
	var (
		best          sheet.Row
		bestSeparator = separators[0]
		most, end     int       // best's known headings, and the lines up to its end
		named         sheet.Row // the first row with a hostname
	)
	for n := 0; n < maxPreamble && (most == 0 || named.Line == 0); n++ {
		if _, err := r.Peek(n); errors.Is(err, io.EOF) {
			break
		}
		for _, r.Separator = range []byte(separators) {
			row, err := r.PeekRow(n)
			if err != nil {
				return sheet.Row{}, err
			}
			if known := knownHeadings(row); known > most {
				best, bestSeparator, most, end = row, r.Separator, known, n+1+row.LastLine-row.Line
			} else if named.Line == 0 && row.Line != best.Line && row.Err == nil && !strings.HasPrefix(row.Cells[0], "#") && slices.ContainsFunc(row.Cells, isHostname) {
				named = row
				if most == 0 {
					bestSeparator = r.Separator
				}
			}
		}
	}
	r.Separator = bestSeparator
	switch {
	case most == 0 && filled(named.Cells) == 1:
		return sheet.Row{Cells: append(make([]string, slices.IndexFunc(named.Cells, isHostname)), colDomain.String())}, nil
	case most == 0 && named.Line > 0:
		return best, fmt.Errorf(`line %d has a hostname among other cells, and no heading above it says "domain"; start the file with a line that names its columns, such as domain,tenant,site`, named.Line)
	case most == 0:
		return best, fmt.Errorf(`its first %d lines have no hostname, and no heading that says "domain"; start it with a line such as domain,tenant,site`, maxPreamble)
	case named.Line > 0 && named.Line < best.Line:
		return best, fmt.Errorf("line %d has a hostname, but is above the headings on line %d; move it below them, or remove it if it is a title", named.Line, best.Line)
	}
	r.Skip(end)
	return best, nil
}

// knownHeadings returns 0 for a row that could not head a file.
func knownHeadings(row sheet.Row) (n int) {
	var l layout
	for _, cell := range row.Cells[:min(len(row.Cells), maxHeadings)] {
		// A cell with a separator is of a line that was cut at the wrong one.
		if len(cell) > maxNameBytes || strings.ContainsAny(cell, sheet.Separators) {
			continue
		}
		if m := meaningOf(cell); m.known && !isHostname(cell) {
			l = append(l, m)
		}
	}
	if !l.has(colDomain) && !l.has(colKind) {
		return 0
	}
	return len(l)
}

func isHostname(cell string) bool {
	if len(cell) > maxNameBytes {
		return false
	}
	_, err := parseHostname(cell)
	return err == nil && meaningOf(cell).note == ""
}
