//go:build deploy

package check

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/shingle-proxy/shingle/internal/testkit/harness"
)

// patience bounds every wait. Nothing is expected to come near it.
const patience = 3 * time.Minute

// scratch has the binary, and is the tools' home.
var scratch, shingleBinary string

func TestMain(m *testing.M) {
	var err error
	scratch, err = os.MkdirTemp("", "shingle-deploy")
	if err == nil {
		shingleBinary, err = harness.Build(context.Background(), scratch)
	}
	code := 1
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
	} else {
		code = m.Run()
	}
	os.RemoveAll(scratch)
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

// eventually tries until there is no error, as a kubelet or a controller would.
func eventually(t *testing.T, try func() error) {
	t.Helper()
	tick, deadline := time.NewTicker(100*time.Millisecond), time.After(patience)
	defer tick.Stop()
	for err := try(); err != nil; err = try() {
		select {
		case <-tick.C:
		case <-deadline:
			t.Fatalf("gave up: %v", err)
		}
	}
}

// tool returns a command for a program on PATH, which knows nothing of the user's own
// cluster or engine.
func tool(t *testing.T, name string, args ...string) *exec.Cmd {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		t.Fatalf("%v; docs/operations/kubernetes.md says where to get it", err)
	}
	cmd := exec.Command(path, args...)
	cmd.Env = []string{
		"HOME=" + scratch, "PATH=" + os.Getenv("PATH"),
		"KUBECONFIG=" + filepath.Join(scratch, "no-cluster"), "DOCKER_HOST=unix://" + filepath.Join(scratch, "no-engine"),
	}
	return cmd
}

// output runs cmd to its end. An error includes all that it printed.
func output(cmd *exec.Cmd) (string, error) {
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	err := cmd.Start()
	if err == nil {
		defer time.AfterFunc(patience, func() { _ = cmd.Process.Kill() }).Stop()
		err = cmd.Wait()
	}
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s%s", cmd, err, &stdout, &stderr)
	}
	return stdout.String(), err
}

// start runs cmd until the test ends, and shows its log if that fails.
func start(t *testing.T, name string, cmd *exec.Cmd) *harness.Process {
	t.Helper()
	p := must(harness.Start(cmd))(t)
	t.Cleanup(func() {
		p.Kill()
		if log := p.Log.String(); t.Failed() {
			t.Logf("the log of %s ends:\n%s", name, log[max(0, len(log)-3000):])
		}
	})
	return p
}

func freeAddr(t *testing.T) string {
	t.Helper()
	return must(harness.FreeAddr())(t).String()
}
