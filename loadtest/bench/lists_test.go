package bench

import (
	"slices"
	"testing"

	"github.com/shingle-proxy/shingle/loadtest/rigtest"
)

// The run checks every page and total itself.
func TestASmallRunMeasuresLists(t *testing.T) {
	var r findings
	if err := rigtest.Run(t, new(ListOptions), "-stored 2000 -samples 1", &r); err != nil {
		t.Fatal(err)
	}
	if len(r) != len(listCases())+len(consolePages())+7 || slices.ContainsFunc(r, func(f finding) bool { return f.Got <= 0 }) {
		t.Errorf("got %+v", r)
	}
}
