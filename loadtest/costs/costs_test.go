package costs

import (
	"testing"

	"github.com/shingle-proxy/shingle/loadtest/rigtest"
)

// So few copies give rough figures, and the exact verdict is left to a full run.
func TestMain(m *testing.M) { rigtest.Main(m) }

func TestEstimatesAreNearWhatEnvoySpends(t *testing.T) {
	var r costReport
	if err := rigtest.Run(t, new(Options), `-copies 40 -only ^secret:.RSA.2048|^route.table:.10.short|own.CA$`, &r); len(r) != 3 {
		t.Fatalf("got %d shapes: %v", len(r), err)
	}
	for _, row := range r {
		if row.most() > 2*row.Estimate || row.Estimate > 2*row.most() {
			t.Errorf("%s: estimated at %d, and measured as %+v", row.Shape, row.Estimate, row.Measured)
		}
	}
}
