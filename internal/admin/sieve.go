package admin

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/shingle-proxy/shingle/internal/admin/catalog"
	"github.com/shingle-proxy/shingle/internal/admin/filter"
	"github.com/shingle-proxy/shingle/store"
)

const (
	// maxCounted is how many records are put to a filter only to be counted. A total that would
	// take more is estimated.
	maxCounted = 100_000
	// maxQuery has room for a URL.
	maxQuery = 2048
)

type rowTest func(*catalog.Row) bool

// A sieve picks the rows of one shelf that match a search. A test of a row takes a hundredth of
// the time that showing its record does, so those come first.
type sieve[M proto.Message] struct {
	ctx   context.Context
	tests []rowTest
	rest  filter.Filter // the terms that the tests leave open
	// show returns as much of a row's resource as those terms read.
	show func(*catalog.Row) (M, error)
}

// decide replaces each term that is a pattern for the field at path with the test that
// convert gives for it, unless that is nil.
func (s *sieve[M]) decide(path string, convert func(*filter.Pattern) rowTest) {
	s.rest = slices.DeleteFunc(s.rest, func(term filter.Term) bool {
		if term.Pattern == nil || term.Paths[0] != path {
			return false
		}
		test := convert(term.Pattern)
		if test != nil {
			s.tests = append(s.tests, test)
		}
		return test != nil
	})
}

func (s *sieve[M]) keeps(row *catalog.Row) bool {
	for _, test := range s.tests {
		if !test(row) {
			return false
		}
	}
	return true
}

// matches puts a row that is kept to the rest of the filter.
func (s *sieve[M]) matches(row *catalog.Row) (bool, error) {
	if len(s.rest) == 0 {
		return true, nil
	}
	if err := s.ctx.Err(); err != nil {
		return false, err
	}
	m, err := s.show(row)
	found, err := store.Found(err)
	return found && s.rest.Matches(m.ProtoReflect()), err
}

// first returns the first n rows that match.
func (s *sieve[M]) first(rows *catalog.Search, n int) (refs []catalog.Ref, _ error) {
	if n == 0 {
		return nil, nil
	}
	for row := range rows.InOrder() {
		if ok, err := s.matches(row); err != nil {
			return nil, err
		} else if ok {
			refs = append(refs, row.Ref())
		}
		if len(refs) == n {
			break
		}
	}
	return refs, nil
}

// count returns how many of the remaining rows match. Once it has put most records to the
// filter, it goes by the partitions that it has counted.
func (s *sieve[M]) count(rows *catalog.Search, most int) (n float64, estimated bool, _ error) {
	partitions, shown := rows.Rest(), 0
	for i, partition := range partitions {
		if shown >= most && len(s.rest) > 0 {
			return n * float64(len(partitions)) / float64(i), true, nil
		}
		for row := range partition {
			shown++
			if ok, err := s.matches(row); err != nil {
				return 0, false, err
			} else if ok {
				n++
			}
		}
	}
	return n, false, nil
}

// pastedURL finds the host in a URL.
var pastedURL = regexp.MustCompile(`^https?://([^/:?#]+)`)

// checkQuery returns the test of a list's query, or nil if that is blank.
func checkQuery(c *call, query string) rowTest {
	query = strings.TrimSpace(query)
	c.check.Text("query", query, maxQuery)
	text := catalog.Fold(query)
	if url := pastedURL.FindStringSubmatch(text); url != nil {
		text = url[1]
	}
	if text == "" {
		return nil
	}
	patterns := []filter.Pattern{filter.Search(text)}
	// IDNA takes the ideographic full stop for a dot, which folding does not.
	dotted := strings.ReplaceAll(text, "\u3002", ".")
	if dotted != text {
		patterns = append(patterns, filter.Search(dotted))
	}
	if start, ok := strings.CutSuffix(dotted, "."); ok && start != "" { // it may be the final dot of a name
		patterns = append(patterns, filter.Glob("*"+strings.TrimPrefix(start, "*")))
	}
	return func(row *catalog.Row) bool {
		for i := range patterns {
			if p := &patterns[i]; p.Matches(row.Name) || len(row.Alias) > 0 && p.Matches(row.Alias) {
				return true
			}
		}
		return false
	}
}
