package sitefile

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/shingle-proxy/shingle/internal/util/yamlfile"
)

// Limits on a document once its aliases are expanded.
const (
	maxExpanded = 2 * MaxBytes
	maxDepth    = 100
)

// An element is a node of a document, with the way to it.
type element struct {
	node *yaml.Node // never an alias
	path string     // such as routes[0].match; empty for the root
}

// An entry is a key of a mapping, with its value.
type entry struct {
	element
	key *yaml.Node
}

func (e element) errorf(format string, args ...any) error {
	where := fmt.Sprintf("line %d", e.node.Line)
	if e.path != "" {
		where += ": " + e.path
	}
	return fmt.Errorf("%s: %s", where, fmt.Sprintf(format, args...))
}

const aMapping = `a mapping of "key: value"`

// expected returns the error for an element that is not what its field takes.
func (e element) expected(want string) error {
	found := fmt.Sprintf("%.40q", e.node.Value)
	switch {
	case e.node.Kind == yaml.MappingNode:
		found = "a mapping"
	case e.node.Kind == yaml.SequenceNode:
		found = "a list"
	case e.isNull():
		found = "no value"
	case yamlfile.HasOddSpace(e.node):
		return e.errorf(yamlfile.OddSpaceCause)
	case want == aMapping: // passwords and secret headers are mappings, and errors end up in the logs of CI
		found = "text"
	}
	return e.errorf("expected %s but found %s", want, found)
}

func (e element) isNull() bool { return yamlfile.IsNull(e.node) }

// checkExpansion makes it safe to follow e's aliases, with which a few lines can
// stand for billions of nodes, or for a loop.
func (e element) checkExpansion(limit int) error {
	size := 0
	var fits func(n *yaml.Node, depth int) bool
	fits = func(n *yaml.Node, depth int) bool {
		n = yamlfile.Resolve(n)
		size += 1 + len(n.Value)
		return size <= limit && depth <= maxDepth &&
			!slices.ContainsFunc(n.Content, func(child *yaml.Node) bool { return !fits(child, depth+1) })
	}
	switch {
	case fits(e.node, 0):
		return nil
	case size > limit:
		return fmt.Errorf("the file's aliases expand to more than %d MiB; use fewer", limit>>20)
	}
	return fmt.Errorf("the file nests more than %d levels deep, or an anchor contains its own alias", maxDepth)
}

// items returns the elements of a list.
func (e element) items() ([]element, error) {
	if e.node.Kind != yaml.SequenceNode {
		return nil, e.expected("a list")
	}
	items := make([]element, len(e.node.Content))
	for i, n := range e.node.Content {
		items[i] = element{yamlfile.Resolve(n), fmt.Sprintf("%s[%d]", e.path, i)}
	}
	return items, nil
}

// entries returns the entries of a mapping whose keys are compared as written.
func (e element) entries() ([]entry, error) {
	return e.entriesBy(func(key string) string { return key })
}

// entriesBy returns the entries of a mapping, with those that "<<" merges in.
// Two keys are the same if they have the same identity.
func (e element) entriesBy(identity func(key string) string) ([]entry, error) {
	if e.node.Kind != yaml.MappingNode {
		return nil, e.expected(aMapping)
	}
	var entries, merged []entry
	lines := make(map[string]int) // where each identity was first given
	for pair := range slices.Chunk(e.node.Content, 2) {
		key, value := yamlfile.Resolve(pair[0]), yamlfile.Resolve(pair[1])
		at := element{key, e.path}
		if key.Kind != yaml.ScalarNode {
			return nil, at.expected("a key")
		}
		if yamlfile.HasOddSpace(at.node) {
			return nil, at.errorf(yamlfile.OddSpaceCause)
		}
		if key.ShortTag() == tagMerge {
			more, err := element{value, e.path}.mergedEntries(identity)
			if err != nil {
				return nil, err
			}
			merged = append(merged, more...)
			continue
		}
		id := identity(key.Value)
		if first, ok := lines[id]; ok {
			return nil, at.errorf("%.40q is given twice, first on line %d; keep one", key.Value, first)
		}
		lines[id] = key.Line
		entries = append(entries, entry{element{value, childPath(e.path, key.Value)}, key})
	}
	for _, m := range merged { // the mapping's own keys win, then the earliest merged
		if id := identity(m.key.Value); lines[id] == 0 {
			lines[id] = m.key.Line
			entries = append(entries, m)
		}
	}
	return entries, nil
}

// mergedEntries returns the entries of a "<<" key's mapping or list of mappings.
func (e element) mergedEntries(identity func(key string) string) ([]entry, error) {
	sources := []*yaml.Node{e.node}
	if e.node.Kind == yaml.SequenceNode {
		sources = e.node.Content
	}
	var entries []entry
	for _, n := range sources {
		more, err := element{yamlfile.Resolve(n), e.path}.entriesBy(identity)
		if err != nil {
			return nil, err
		}
		entries = append(entries, more...)
	}
	return entries, nil
}

var simpleKey = regexp.MustCompile(`^[\w-]{1,64}$`)

func childPath(parent, key string) string {
	if !simpleKey.MatchString(key) {
		return fmt.Sprintf("%s[%.64q]", parent, key)
	}
	return strings.TrimPrefix(parent+"."+key, ".")
}
