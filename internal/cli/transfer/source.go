package transfer

import (
	"errors"
	"io"
	"iter"
	"regexp"
	"strings"

	"github.com/shingle-proxy/shingle/internal/cli/certfiles"
	"github.com/shingle-proxy/shingle/internal/cli/sheet"
	"github.com/shingle-proxy/shingle/internal/util/textutil"
)

// maxPreamble is how many lines may come before the headings or the first row.
const maxPreamble = 100

// A Source is the rows of one import.
type Source struct {
	// records ends after an error, which means that the rest cannot be read.
	records iter.Seq2[record, error]
	lines   *textutil.Lines // of a file, once records has begun
}

// File returns the rows of CSV, JSON Lines or a plain list of names, whichever r holds.
func File(r io.Reader) *Source {
	s := new(Source)
	s.records = func(yield func(record, error) bool) {
		var err error
		s.lines, err = textutil.NewLines(r, sheet.MaxRowBytes)
		if err == nil {
			err = readFile(sheet.NewReader(s.lines), func(r record) bool { return yield(r, nil) })
		}
		if err != nil {
			yield(record{}, err)
		}
	}
	return s
}

// CaddyNames returns a row for each name that Caddy has a certificate for.
func CaddyNames(c *certfiles.Caddy) *Source {
	return &Source{records: func(yield func(record, error) bool) {
		for name, err := range c.Names() {
			if !yield(record{cells: cells{colDomain: name}}, err) {
				return
			}
		}
	}}
}

// offset returns about how many bytes of its file the records so far have taken.
func (s *Source) offset() int64 {
	if s.lines == nil {
		return 0
	}
	return s.lines.Offset()
}

var errNotLines = errors.New("it is JSON, but not JSON Lines, which has one object on each line; give --cloudflare if it is a page of Cloudflare's, and otherwise convert it with `jq -c '.[]'` if it is a list, or else `jq -c .`")

func readFile(r *sheet.Reader, yield func(record) bool) error {
	for n := 0; ; {
		line, err := r.Peek(n)
		switch text := sheet.Trim(line.Text); {
		case errors.Is(err, io.EOF) && n == 0:
			return errors.New("it is empty")
		case errors.Is(err, io.EOF):
			return readCSV(r, yield)
		case err != nil:
			return err
		case text == "" && n == 0:
			r.Skip(1)
		case isAside(text) && n < maxPreamble: // though in CSV it may be the headings
			n++
		case jsonDocument.MatchString(text):
			return errNotLines
		case strings.HasPrefix(text, "{"):
			return readJSONLines(r, yield)
		default:
			return readCSV(r, yield)
		}
	}
}

var jsonDocument = regexp.MustCompile(`^(?:[{[]$|\[\s*{|{\s*"(?:result|success|errors)"\s*:.*"result_info")`)

// fence is what Markdown has around text that was pasted from it.
const fence = "```"

// isAside reports whether a line that was trimmed is blank or a comment.
func isAside(text string) bool {
	return text == "" || strings.HasPrefix(text, "#") || strings.HasPrefix(text, "//") || strings.HasPrefix(text, fence)
}

// A remarker tells of each oddity of a file once.
type remarker struct {
	yield func(record) bool
	made  map[string]bool
}

const (
	maxRemarks = 20
	guessed    = "it is not UTF-8, so it and lines like it are read as Windows-1252; if that is wrong, save the file as UTF-8"
)

// remark reports whether to go on.
func (r *remarker) remark(line int, texts ...string) bool {
	if r.made == nil {
		r.made = make(map[string]bool)
	}
	for _, text := range texts {
		if r.made[text] || len(r.made) == maxRemarks {
			continue
		}
		r.made[text] = true
		if !r.yield(record{line: line, remark: text}) {
			return false
		}
	}
	return true
}
