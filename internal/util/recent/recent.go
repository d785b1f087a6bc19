// Package recent has a map that forgets.
package recent

import (
	"maps"
	"slices"
)

// A Map keeps the entries that were put most recently: at least as many as its limit,
// and at most twice that. It is not safe for concurrent use.
type Map[K comparable, V any] struct {
	// Limit may be changed at any time.
	Limit        int
	newer, older map[K]V
}

// Put sets an entry, and makes it the newest.
func (m *Map[K, V]) Put(key K, value V) {
	delete(m.older, key)
	if _, ok := m.newer[key]; !ok && (m.newer == nil || len(m.newer) >= m.Limit) {
		m.newer, m.older = make(map[K]V), m.newer
	}
	m.newer[key] = value
}

// Get returns an entry, or the zero value if there is none.
func (m *Map[K, V]) Get(key K) V {
	if value, ok := m.newer[key]; ok {
		return value
	}
	return m.older[key]
}

// Values returns those of all the entries, in no set order.
func (m *Map[K, V]) Values() []V {
	return slices.AppendSeq(slices.Collect(maps.Values(m.older)), maps.Values(m.newer))
}
