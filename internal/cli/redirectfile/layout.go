package redirectfile

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/shingle-proxy/shingle/internal/cli/sheet"
)

const (
	fromColumn = iota
	toColumn
	statusColumn
	columns
)

// headings has what shops' and SEO tools' exports call each column, in lower case and letters alone.
var headings = [columns]*regexp.Regexp{
	regexp.MustCompile(`^((redirect)?(from|source|old|original)(url|path)?|path)$`),
	regexp.MustCompile(`^(redirect)?(to|target|destination|new)(url|path)?$`),
	regexp.MustCompile(`^(http|redirect)?(status|code|statuscode|type)$`),
}

var notLetters = regexp.MustCompile(`\PL`)

// A layout says where a file has each column.
type layout struct {
	places   [columns]int // -1 for one that it lacks
	width    int
	headings []string // if it has any
}

// findLayout looks at the first row that is no comment, and gives r the separator that makes sense of it.
func findLayout(r *sheet.Reader) (layout, error) {
	separators := r.Announced()
	for {
		line, err := r.Peek(0)
		if err != nil {
			return layout{}, err
		}
		if text := strings.TrimLeft(sheet.Trim(line.Text), separators+`"`); text == "" || text[0] == '#' {
			r.Skip(1)
			continue
		}
		for _, r.Separator = range []byte(separators) {
			if row, _ := r.PeekRow(0); row.Err == nil {
				if l, err := layoutOf(row); l.width > 0 || err != nil {
					return l, err
				}
			}
		}
		return layout{}, fmt.Errorf(`line %d: expected the headings from, to and status, or a first redirect such as "/old,/new"`, line.Number)
	}
}

// layoutOf returns none unless row is a file's headings, or a redirect.
func layoutOf(row sheet.Row) (layout, error) {
	if len(row.Cells) >= 2 && isAddress(row.Cells[0]) && isAddress(row.Cells[1]) {
		return layout{places: [columns]int{0, 1, 2}, width: columns}, nil
	}
	l := layout{places: [columns]int{-1, -1, -1}, width: len(row.Cells), headings: row.Cells}
	for i, cell := range row.Cells {
		name := notLetters.ReplaceAllString(strings.ToLower(cell), "")
		switch c := slices.IndexFunc(headings[:], func(re *regexp.Regexp) bool { return re.MatchString(name) }); {
		case c < 0:
		case l.places[c] >= 0:
			return l, fmt.Errorf("line %d: the headings %.40q and %.40q name the same column; keep one", row.Line, row.Cells[l.places[c]], cell)
		default:
			l.places[c] = i
		}
	}
	if l.places[fromColumn] < 0 || l.places[toColumn] < 0 {
		return layout{}, nil
	}
	return l, nil
}

func isAddress(cell string) bool {
	return strings.HasPrefix(cell, "/") || strings.HasPrefix(strings.ToLower(cell), "http")
}

// isHeadings is also true where files were joined.
func (l layout) isHeadings(row sheet.Row) bool {
	return slices.EqualFunc(row.Cells, l.headings, strings.EqualFold)
}

func (l layout) cell(row sheet.Row, column int) string {
	if i := l.places[column]; i >= 0 && i < len(row.Cells) {
		return sheet.Trim(row.Cells[i])
	}
	return ""
}
