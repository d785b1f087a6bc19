package e2e

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/shingle-proxy/shingle/internal/testkit/harness"
)

// patience bounds every wait. Nothing is expected to come near it.
const patience = 2 * time.Minute

var shingleBinary string

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "shingle-e2e")
	if err == nil {
		shingleBinary, err = harness.Build(context.Background(), dir)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	// A race ends the process that has it, and no other process lingers to look for one.
	os.Setenv("GORACE", "halt_on_error=1 atexit_sleep_ms=0")
	code := m.Run()
	os.RemoveAll(dir)
	os.Exit(code)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// must is used as must(f())(t).
func must[T any](v T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		check(t, err)
		return v
	}
}

// patient returns a context that outlasts the test's own, for its clean-up.
func patient(t *testing.T) context.Context {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(t.Context()), patience)
	t.Cleanup(cancel)
	return ctx
}

// eventually polls for something that announces itself in no other way.
func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	tick, deadline := time.NewTicker(10*time.Millisecond), time.After(patience)
	defer tick.Stop()
	for !holds() {
		select {
		case <-tick.C:
		case <-deadline:
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func writeFile(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	check(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// A shell runs shingle's commands.
type shell struct {
	t   *testing.T
	env []string
}

// try runs a command line, whose words have no spaces, and then more words.
func (s shell) try(line string, more ...string) (stdout, stderr string, code int) {
	s.t.Helper()
	cmd := exec.CommandContext(patient(s.t), shingleBinary, append(strings.Fields(line), more...)...)
	var out, errOut bytes.Buffer
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), s.env...), &out, &errOut
	if err, exit := cmd.Run(), new(exec.ExitError); !errors.As(err, &exit) {
		check(s.t, err)
	}
	return out.String(), errOut.String(), cmd.ProcessState.ExitCode()
}

func (s shell) run(line string, more ...string) string {
	s.t.Helper()
	stdout, stderr, code := s.try(line, more...)
	if code != 0 {
		s.t.Fatalf("shingle %s %s: exit %d: %s", line, more, code, stderr)
	}
	return stdout
}

// refuse runs a command that must fail with the given code, and say why.
func (s shell) refuse(wantCode int, why, line string, more ...string) string {
	s.t.Helper()
	_, stderr, code := s.try(line, more...)
	if code != wantCode || !strings.Contains(stderr, why) {
		s.t.Errorf("shingle %s: exit %d: %s\nwant exit %d and %q", line, code, stderr, wantCode, why)
	}
	return stderr
}

// before reports whether first comes before second in text.
func before(text, first, second string) bool {
	_, rest, ok := strings.Cut(text, first)
	return ok && strings.Count(rest, second) == strings.Count(text, second)
}
