//go:build cluster

package cluster

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"
)

const (
	// patience bounds every wait. Nothing is expected to come near it.
	patience = 5 * time.Minute
	// inside is set in the environment of the copy of this program that runs beside the node.
	inside = "SHINGLE_IN_NODE"
	// nodeIP is where pods reach the tests' own servers.
	nodeIP = "10.88.0.1"
)

func TestMain(m *testing.M) {
	if os.Getenv(inside) == "" {
		if err := enterNode(); err != nil {
			fmt.Fprintf(os.Stderr, "%v; the logs are in bin/cluster/run/logs\n", err)
			os.Exit(1)
		}
		return
	}
	if err := startStandIns(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	m.Run()
}

// enterNode runs this program again, by way of the script that starts the node.
func enterNode() error {
	self, err := os.Open("/proc/self/exe")
	if err != nil {
		return err
	}
	defer self.Close()
	// A child changes to its Dir only once it has lost the right to.
	if err := os.Chdir("../../bin/cluster"); err != nil {
		return fmt.Errorf("run make cluster-test: %w", err)
	}
	ids := []syscall.SysProcIDMap{{ContainerID: 0, HostID: 100_000, Size: 70_000}}
	cmd := exec.Command("/bin/sh", append([]string{"run/node/start.sh", "/proc/self/fd/3"}, os.Args[1:]...)...)
	cmd.Env = []string{inside + "=1", "PATH=/usr/bin:/usr/sbin"}
	cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = os.Stdout, os.Stderr, []*os.File{self}
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS | syscall.CLONE_NEWNET |
			syscall.CLONE_NEWPID | syscall.CLONE_NEWUTS | syscall.CLONE_NEWIPC,
		UidMappings: ids, GidMappings: ids, GidMappingsEnableSetgroups: true,
		Credential: new(syscall.Credential),
		Pdeathsig:  syscall.SIGKILL,
	}
	return cmd.Run()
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

// eventually tries until there is no error.
func eventually(t *testing.T, try func() error) {
	t.Helper()
	tick, deadline := time.NewTicker(500*time.Millisecond), time.After(patience)
	defer tick.Stop()
	for err := try(); err != nil; err = try() {
		select {
		case <-tick.C:
		case <-deadline:
			t.Fatalf("gave up: %v", err)
		}
	}
}

// run runs a command line whose words have no spaces, and then more words. It returns the
// standard output, or an error that has all that was printed.
func run(stdin, line string, more ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 2*patience)
	defer cancel()
	words := append(strings.Fields(line), more...)
	cmd := exec.CommandContext(ctx, words[0], words[1:]...)
	var stdout, stderr bytes.Buffer
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &stdout, &stderr
	if err := cmd.Run(); err != nil {
		return "", fmt.Errorf("%s: %w\n%s%s", strings.Join(words, " "), err, &stdout, &stderr)
	}
	return stdout.String(), nil
}
