package recent_test

import (
	"testing"

	"github.com/shingle-proxy/shingle/internal/util/recent"
)

func TestAMapKeepsTheNewestAndNoMoreThanTwiceItsLimit(t *testing.T) {
	const limit, kept = 10, -1
	m := recent.Map[int, bool]{Limit: limit}
	for i := range 100 {
		m.Put(i, true)
		if i%5 == 0 {
			m.Put(kept, true)
		}
		if oldest := max(0, i-limit+3); !m.Get(oldest) || !m.Get(kept) {
			t.Fatalf("after %d, has lost %d or the entry that is put again and again", i, oldest)
		}
		if n := len(m.Values()); n > 2*limit {
			t.Fatalf("after %d, has %d entries", i, n)
		}
	}
	if m.Get(0) {
		t.Error("still has the first entry")
	}
}
