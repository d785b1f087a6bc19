package main

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"log"
	"os"
	"strings"
	"testing"

	"github.com/shingle-proxy/shingle/internal/envoyproc/envoytest"
	"github.com/shingle-proxy/shingle/internal/harness"
)

var shingleBinary string

func TestMain(m *testing.M) {
	if os.Getenv(floorEnv) != "" {
		main() // the benchmark has started this program again as its floor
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

// runSmall runs a command, reads what it prints into r, and returns its error.
func runSmall(t *testing.T, command string, r report) error {
	t.Helper()
	var out bytes.Buffer
	args := append(strings.Fields(command), "-json", "-shingle", shingleBinary, "-envoy", envoytest.Path(t))
	err := run(t.Context(), args, &out, io.Discard)
	if jsonErr := json.Unmarshal(out.Bytes(), r); jsonErr != nil {
		t.Fatalf("no report (%v): %v", jsonErr, err)
	}
	if err := r.writeTable(t.Output()); err != nil {
		t.Fatal(err)
	}
	return err
}
