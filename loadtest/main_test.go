package main

import (
	"context"
	"encoding/json"
	"log"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/shingle-proxy/shingle/internal/envoyproc/envoytest"
	"github.com/shingle-proxy/shingle/internal/harness"
)

var shingleBinary string

func TestMain(m *testing.M) {
	if os.Getenv(childEnv) != "" {
		main() // the benchmark has started this program again as one of its servers
		return
	}
	dir, err := os.MkdirTemp("", "shingle-loadtest-bin")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	if shingleBinary, err = harness.Build(context.Background(), dir); err != nil {
		log.Panic(err)
	}
	m.Run()
}

// runSmall runs a command, reads its JSON into r, and returns its error.
func runSmall(t *testing.T, command string, r report) error {
	t.Helper()
	file := filepath.Join(t.TempDir(), "report.json")
	args := append(strings.Fields(command), "-json", file, "-shingle", shingleBinary, "-envoy", envoytest.Path(t))
	err := run(t.Context(), args, t.Output(), t.Output())
	text, readErr := os.ReadFile(file)
	if readErr != nil {
		t.Fatalf("there is no report: %v", err)
	}
	if err := json.Unmarshal(text, r); err != nil {
		t.Fatal(err)
	}
	return err
}
