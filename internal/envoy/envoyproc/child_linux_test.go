package envoyproc_test

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/shingle-proxy/shingle/internal/envoy/envoyproc"
	"github.com/shingle-proxy/shingle/internal/envoy/envoyproc/envoytest"
)

func TestEnvoyDiesWithItsParent(t *testing.T) {
	const dirEnv = "ENVOYPROC_TEST_DIR" // set in the copy of this test that plays the parent
	if dir := os.Getenv(dirEnv); dir != "" {
		p := startReady(t, envoyproc.Config{Path: envoytest.Path(t), Dir: dir, Bootstrap: []byte(adminOnly), Workers: 1})
		fmt.Println(p.PID(), p.AdminURL())
		<-p.Done()
		return
	}

	parent := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	parent.Env = append(os.Environ(), dirEnv+"="+t.TempDir())
	stdout, err := parent.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := parent.Start(); err != nil {
		t.Fatal(err)
	}
	var pid int
	var adminURL string
	if _, err := fmt.Fscan(stdout, &pid, &adminURL); err != nil {
		t.Fatalf("the parent started no Envoy: %v", err)
	}
	// An idle connection ends only when Envoy does.
	conn, err := net.Dial("tcp", strings.TrimPrefix(adminURL, "http://"))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()

	if err := parent.Process.Kill(); err != nil {
		t.Fatal(err)
	}
	_ = parent.Wait()
	_ = conn.SetReadDeadline(time.Now().Add(30 * time.Second))
	if _, err := conn.Read(make([]byte, 1)); errors.Is(err, os.ErrDeadlineExceeded) {
		_ = syscall.Kill(pid, syscall.SIGKILL)
		t.Error("Envoy outlived its parent")
	}
}
