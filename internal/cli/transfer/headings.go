package transfer

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/shingle-proxy/shingle/internal/cli/sheet"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/util/textutil"
)

const (
	maxHeadings = 1000
	// minMisspelt is the length below which other words are within two slips of ours, as
	// "state" is of "site".
	minMisspelt = 6
)

// fold reduces a heading to its letters and digits, in lower case.
func fold(heading string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, heading)
}

// A meaning is what a heading stands for. The zero meaning is nothing.
type meaning struct {
	known  bool
	column column
	alias  bool   // it is not the column's own name
	note   string // in place of a column, a key of the metadata
}

var meanings = func() map[string]meaning {
	m := make(map[string]meaning)
	for c := range columnCount {
		m[fold(c.String())] = meaning{known: true, column: c}
		for _, alias := range columns[c].aliases {
			m[fold(alias)] = meaning{known: true, column: c, alias: true}
		}
	}
	return m
}()

var (
	noteHeading      = regexp.MustCompile(`(?is)^metadata\s*[.:]\s*(.+)$`)
	exactNoteHeading = regexp.MustCompile(`(?is)^metadata\s*\[(.+)]$`)
	camelCase        = regexp.MustCompile(`[a-z][A-Z]`)
)

func meaningOf(heading string) meaning {
	if m := exactNoteHeading.FindStringSubmatch(sheet.Trim(heading)); m != nil {
		return meaning{known: true, column: colMetadata, note: m[1]}
	}
	if m := noteHeading.FindStringSubmatch(sheet.Trim(heading)); m != nil {
		return meaning{known: true, column: colMetadata, note: strings.ToLower(strings.Join(strings.Fields(m[1]), "_"))}
	}
	return meanings[fold(heading)]
}

// A layout has the meaning of each cell of a row.
type layout []meaning

// newLayout also returns remarks on the headings that mean nothing, or not quite what they say.
func newLayout(headings []string) (l layout, remarks []string, err error) {
	if len(headings) > maxHeadings {
		return nil, nil, fmt.Errorf("it has more than %d columns", maxHeadings)
	}
	for _, heading := range headings {
		l = append(l, meaningOf(heading))
	}
	for i, m := range l {
		own := m
		own.alias = false
		if m.alias && slices.Contains(l, own) {
			l[i] = meaning{} // as with "name" beside "domain"
		}
	}
	var unknown []string
	for i, m := range l {
		label := headingLabel(headings, i)
		switch first := slices.Index(l, m); {
		case !m.known:
			if near, ok := l.misspelt(headings[i]); ok {
				return nil, nil, fmt.Errorf("the column %s is unknown, and so like %q that it may be a slip; mend it, or rename it to be ignored", label, near)
			}
			if fold(headings[i]) != "" {
				unknown = append(unknown, label)
			}
		case first < i:
			return nil, nil, fmt.Errorf("the columns %s and %s both give the %s; remove or rename one", headingLabel(headings, first), label, m.column)
		case m.note != "" && !model.ValidMetadataKey(m.note):
			return nil, nil, fmt.Errorf("the column %s: %w", label, errNoteKey)
		}
		if key := noteHeading.FindStringSubmatch(sheet.Trim(headings[i])); key != nil && camelCase.MatchString(key[1]) {
			remarks = append(remarks, fmt.Sprintf("the column %s gives the key %s; to keep its capitals, call it metadata[%s]", label, m.note, key[1]))
		}
	}
	if len(unknown) > 0 {
		remarks = append(remarks, ignoring(unknown))
	}
	return l, remarks, nil
}

// misspelt returns the column, of those that l lacks, that heading was likely meant for.
func (l layout) misspelt(heading string) (column, bool) {
	word := fold(heading)
	if len(word) < minMisspelt || len(word) > maxQuotedHeading {
		return 0, false
	}
	var lacking []string
	for c := range columnCount {
		if name := fold(c.String()); !l.has(c) && len(name) >= minMisspelt && name[0] == word[0] {
			lacking = append(lacking, name)
		}
	}
	m := meanings[textutil.Nearest(word, lacking)]
	return m.column, m.known
}

func (l layout) has(c column) bool {
	return slices.ContainsFunc(l, func(m meaning) bool { return m.known && m.column == c })
}

// fill gives r the texts, of which there are no more than l has meanings.
func (l layout) fill(r *record, texts []string) {
	for i, text := range texts {
		switch m := l[i]; {
		case !m.known || text == "":
		case m.note == "":
			r.cells[m.column] = text
		case r.notes == nil:
			r.notes = map[string]string{m.note: text}
		default:
			r.notes[m.note] = text
		}
	}
}

const maxQuotedHeading = 40

func headingLabel(headings []string, i int) string {
	if len(headings[i]) > maxQuotedHeading {
		return fmt.Sprint("number ", i+1)
	}
	return fmt.Sprintf("%q", headings[i])
}

func ignoring(unknown []string) string {
	const most = 10
	if len(unknown) > most {
		unknown = append(unknown[:most:most], fmt.Sprintf("and %d more", len(unknown)-most))
	}
	return "ignoring " + strings.Join(unknown, ", ") + "; to keep a column as metadata, call it metadata.KEY"
}
