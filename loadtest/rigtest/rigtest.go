// Package rigtest runs scenarios in tests.
package rigtest

import (
	"context"
	"encoding/json"
	"log"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/shingle-proxy/shingle/internal/envoy/envoyproc/envoytest"
	"github.com/shingle-proxy/shingle/internal/testkit/harness"
	"github.com/shingle-proxy/shingle/loadtest/rig"
)

var shingleBinary string

// Main builds shingle, and runs the tests.
func Main(m *testing.M) {
	if rig.IsChild() {
		log.Fatal(rig.RunChild(context.Background()))
	}
	dir, err := os.MkdirTemp("", "shingle-loadtest-bin")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	shingleBinary, err = harness.Build(context.Background(), dir)
	if err != nil {
		log.Panic(err)
	}
	m.Run()
}

// Run runs a scenario, reads its JSON into r, and returns its error.
func Run(t *testing.T, s rig.Scenario, flags string, r rig.Report) error {
	t.Helper()
	file := filepath.Join(t.TempDir(), "report.json")
	args := append(strings.Fields(flags), "-json", file, "-shingle", shingleBinary, "-envoy", envoytest.Path(t))
	err := rig.Run(t.Context(), t.Name(), s, args, t.Output(), t.Output())
	text, readErr := os.ReadFile(file)
	if readErr != nil {
		t.Fatalf("there is no report: %v", err)
	}
	if err := json.Unmarshal(text, r); err != nil {
		t.Fatal(err)
	}
	return err
}
