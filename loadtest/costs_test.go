package main

import "testing"

// So few copies give rough figures, and the exact verdict is left to a full run.
func TestEstimatesAreNearWhatEnvoySpends(t *testing.T) {
	var r costReport
	if err := runSmall(t, `costs -copies 40 -only ^secret:.RSA.2048|^host:.10.short|own.CA$`, &r); len(r) != 3 {
		t.Fatalf("got %d shapes: %v", len(r), err)
	}
	for _, row := range r {
		if row.most() > 2*row.Estimate || row.Estimate > 2*row.most() {
			t.Errorf("%s: estimated at %d, and measured as %+v", row.Shape, row.Estimate, row.Measured)
		}
	}
}
