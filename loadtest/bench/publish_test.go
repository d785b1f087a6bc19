package bench

import (
	"os"
	"path/filepath"
	"testing"
)

func TestTheManualShowsTheRunThatIsKept(t *testing.T) {
	const docs = "../../docs"
	files, err := published(docs)
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range files {
		if got, err := os.ReadFile(filepath.Join(docs, name)); err != nil || string(got) != want {
			t.Errorf("%s is out of date (%v): run `go run ./loadtest publish docs`", name, err)
		}
	}
}
