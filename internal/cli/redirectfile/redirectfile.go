// Package redirectfile reads and writes a list of redirects as CSV.
package redirectfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/cli/sheet"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/internal/site/redirects"
	"github.com/shingle-proxy/shingle/internal/util/textutil"
)

const (
	// MaxBytes is the size of the largest file, which in UTF-16 is twice that of its text.
	MaxBytes = 16 << 20
	// maxShown is how many faults an error lists.
	maxShown = 50
)

// A fault is something wrong on a line, or with the whole file if that is 0.
type fault struct {
	line int
	text string
}

// A parser holds what has been read of a file.
type parser struct {
	list   shinglev1.RedirectList
	lines  []int // of each redirect
	faults []fault
}

// Parse returns the valid list in a file for a domain, or for a site if that is zero. Its error
// gives what is wrong by line.
func Parse(file []byte, domain hostname.Name) (*shinglev1.RedirectList, error) {
	if len(file) > MaxBytes {
		return nil, fmt.Errorf("the file is larger than the limit of %d MiB", MaxBytes>>20)
	}
	lines, err := textutil.NewLines(bytes.NewReader(file), sheet.MaxRowBytes)
	if err != nil {
		return nil, err
	}
	p := new(parser)
	if err := p.read(sheet.NewReader(lines)); !errors.Is(err, io.EOF) {
		return nil, err
	}
	for _, f := range redirects.Validate(&p.list, domain, func(i int) string { return fmt.Sprint("line ", p.lines[i]) }) {
		if f.Entry < 0 {
			p.faults = append(p.faults, fault{0, "the file " + f.Description})
		} else {
			p.faults = append(p.faults, fault{p.lines[f.Entry], f.Field + ": " + f.Description})
		}
	}
	if len(p.faults) == 0 && len(p.lines) == 0 {
		return nil, errors.New("the file has no redirects; to remove them all, use `shingle redirects delete`")
	}
	return &p.list, p.err()
}

func (p *parser) read(r *sheet.Reader) error {
	l, err := findLayout(r)
	for err == nil {
		var row sheet.Row
		switch row, err = r.Next(); {
		case err != nil, row.Blank(), row.Err == nil && (strings.HasPrefix(row.Cells[0], "#") || l.isHeadings(row)):
		case row.Err != nil:
			p.faults = append(p.faults, fault{row.Line, row.Err.Error()})
		default:
			p.add(l, row)
		}
	}
	return err
}

func (p *parser) add(l layout, row sheet.Row) {
	status, ok := parseStatus(l.cell(row, statusColumn))
	switch {
	case slices.ContainsFunc(row.Cells[min(l.width, len(row.Cells)):], func(cell string) bool { return cell != "" }):
		p.faults = append(p.faults, fault{row.Line, fmt.Sprintf("it has more than %d cells; put a URL that holds the separator in quotes", l.width)})
	case !ok:
		p.faults = append(p.faults, fault{row.Line, fmt.Sprintf("status: %.40q is not one, such as 301; put a URL that holds the separator in quotes", l.cell(row, statusColumn))})
	default:
		p.list.Redirects = append(p.list.Redirects, &shinglev1.ListedRedirect{From: l.cell(row, fromColumn), To: l.cell(row, toColumn), Status: status})
		p.lines = append(p.lines, row.Line)
	}
}

// statusText takes what a spreadsheet makes of a number, and a status with its name.
var statusText = regexp.MustCompile(`^(\d{3})([.,]0+| .*)?$`)

func parseStatus(text string) (status int32, ok bool) {
	if parts := statusText.FindStringSubmatch(text); parts != nil {
		n, _ := strconv.ParseInt(parts[1], 10, 32)
		return int32(n), n != 0
	}
	status, ok = map[string]int32{"": 0, "permanent": 301, "temporary": 302}[strings.ToLower(text)]
	return status, ok
}

func (p *parser) err() error {
	slices.SortStableFunc(p.faults, func(a, b fault) int { return a.line - b.line })
	var lines []string
	for _, f := range p.faults[:min(len(p.faults), maxShown)] {
		if f.line > 0 {
			f.text = fmt.Sprintf("line %d: %s", f.line, f.text)
		}
		lines = append(lines, f.text)
	}
	switch more := len(p.faults) - len(lines); {
	case len(lines) == 0:
		return nil
	case len(lines) == 1:
		return errors.New(lines[0])
	case more > 0:
		lines = append(lines, fmt.Sprintf("and %d more", more))
	}
	return fmt.Errorf("%d faults, so nothing is changed:\n  %s", len(p.faults), strings.Join(lines, "\n  "))
}

// Format returns a list as a file that [Parse] reads back.
func Format(list *shinglev1.RedirectList) []byte {
	file := sheet.AppendRow(nil, []string{"from", "to", "status"})
	for _, r := range list.GetRedirects() { // which start with "/" or "http", so no spreadsheet takes one for a formula
		file = sheet.AppendRow(file, []string{r.GetFrom(), r.GetTo(), fmt.Sprint(redirects.Status(r))})
	}
	return file
}
