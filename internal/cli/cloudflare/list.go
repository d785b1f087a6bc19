package cloudflare

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

const (
	// maxHostnames bounds a list, in which each takes about 500 bytes.
	maxHostnames = 2 << 20
	// maxOddFields is how many unknown fields are named.
	maxOddFields = 20
)

// A List is the custom hostnames of some saved pages. The zero List is empty.
type List struct {
	// Hostnames are in the order of the files, without those that only repeat an earlier one.
	Hostnames []*Hostname

	byName  map[string]*Hostname
	pages   map[int]Place // by number
	most    pageInfo      // the highest totals of any page
	remarks []Remark
	made    map[string]bool
	// looseRepeats counts the hostnames that came again, other than with a whole page.
	looseRepeats int
}

// A Remark is something odd about the pages. It may have no place.
type Remark struct {
	Place
	Text string
}

// pageInfo is a response's result_info. It is zero if there was none.
type pageInfo struct {
	Number    int `json:"page"`
	Pages     int `json:"total_pages"`
	PerPage   int `json:"per_page"`
	Hostnames int `json:"total_count"`
}

type page struct {
	Place
	pageInfo
	items, fresh int // its hostnames, and those of them that no earlier page had
}

func (l *List) add(h *Hostname) error {
	switch first := l.byName[h.Name]; {
	case first != nil && first.Fields == h.Fields && h.Err == nil:
		l.looseRepeats++
		return nil
	case len(l.Hostnames) == maxHostnames:
		return fmt.Errorf("one import holds %d hostnames; give fewer pages at a time", maxHostnames)
	case l.byName == nil:
		l.byName = make(map[string]*Hostname)
	}
	l.Hostnames, l.byName[h.Name] = append(l.Hostnames, h), h
	return nil
}

func (l *List) addPage(p page) {
	if p.Pages == 0 && p.PerPage > 0 { // Cloudflare's schema requires none of the four
		p.Pages = (p.Hostnames + p.PerPage - 1) / p.PerPage
	}
	l.most.Pages, l.most.Hostnames = max(l.most.Pages, p.Pages), max(l.most.Hostnames, p.Hostnames)
	first, again := l.pages[p.Number]
	switch {
	case p.items > 0 && p.fresh == 0:
		l.looseRepeats -= p.items
		l.remarks = append(l.remarks, Remark{p.Place, "this page only repeats hostnames that came before it, which are imported once"})
	case again && p.fresh > 0:
		l.remarks = append(l.remarks, Remark{p.Place, fmt.Sprintf(
			"this is page %d, and so is line %d of %s, with other hostnames; if they are of two zones, import each zone by itself, so that missing pages are noticed",
			p.Number, first.Line, first.File)})
	}
	if l.pages == nil {
		l.pages = make(map[int]Place)
	}
	if p.Number > 0 && !again {
		l.pages[p.Number] = p.Place
	}
}

func (l *List) remarkOnce(at Place, text string) {
	if l.made == nil {
		l.made = make(map[string]bool)
	}
	if !l.made[text] && len(l.made) < maxOddFields {
		l.remarks, l.made[text] = append(l.remarks, Remark{at, text}), true
	}
}

// Remarks returns what is odd about the pages so far, and what they lack.
func (l *List) Remarks() []Remark {
	remarks := slices.Clone(l.remarks)
	add := func(format string, args ...any) {
		remarks = append(remarks, Remark{Text: fmt.Sprintf(format, args...)})
	}
	if l.looseRepeats > 0 {
		add("%d of the hostnames come more than once, and are imported once", l.looseRepeats)
	}
	switch missing := l.missingPages(); {
	case missing != "":
		add("pages are missing: %s; those given hold %d of the %d hostnames that Cloudflare counts", missing, len(l.byName), l.most.Hostnames)
	case len(l.byName) < l.most.Hostnames:
		// Pages are cut by position, so a change between two requests moves a hostname across the cut.
		add("the pages hold %d of the %d hostnames that Cloudflare counts, as when the list changes while it is saved; save it again, and import that too", len(l.byName), l.most.Hostnames)
	case len(l.Hostnames) == 0:
		add("the pages hold no hostnames")
	}
	return remarks
}

// missingPages returns text such as "2, 5-9", or "".
func (l *List) missingPages() string {
	if len(l.pages) == 0 {
		return ""
	}
	var gaps []string
	next := 1
	for _, number := range append(slices.Sorted(maps.Keys(l.pages)), l.most.Pages+1) {
		// A loop that saves pages until one is empty ends beyond the last.
		switch last := min(number-1, l.most.Pages); {
		case last == next:
			gaps = append(gaps, fmt.Sprint(next))
		case last > next:
			gaps = append(gaps, fmt.Sprintf("%d-%d", next, last))
		}
		next = max(next, number+1)
	}
	return strings.Join(gaps, ", ")
}
