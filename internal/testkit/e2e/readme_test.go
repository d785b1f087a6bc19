package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/shingle-proxy/shingle/internal/envoy/envoyproc/envoytest"
	"github.com/shingle-proxy/shingle/internal/testkit/harness"
	"github.com/shingle-proxy/shingle/internal/testkit/manualtest"
)

// readmeMake takes the binary as built. Any target but `run` would run this test again, or
// take minutes, so make only says what it would do, which fails if there is no such target.
const readmeMake = `make() {
	if [ "$*" = run ]; then command make --assume-old=bin/shingle run; else command make --dry-run "$@" >/dev/null; fi
}
`

// TestTheREADME runs its first block of shell, and while that runs, the others in one more shell.
func TestTheREADME(t *testing.T) {
	t.Parallel()
	var blocks []string
	for _, block := range manualtest.Read(t, "README.md").Blocks {
		if block.Language == "sh" {
			blocks = append(blocks, block.Text)
		}
	}
	root, clone := manualtest.Root(t), t.TempDir()
	check(t, os.Mkdir(filepath.Join(clone, "bin"), 0o700))
	check(t, os.Symlink(shingleBinary, filepath.Join(clone, "bin", "shingle")))
	check(t, os.Symlink(envoytest.Path(t), filepath.Join(clone, "bin", "envoy")))
	for _, name := range []string{"Makefile", "go.mod", ".tools"} {
		check(t, os.Symlink(filepath.Join(root, name), filepath.Join(clone, name)))
	}
	bash := func(script string) *exec.Cmd {
		cmd := exec.CommandContext(patient(t), "bash", "-euo", "pipefail", "-c", readmeMake+script)
		cmd.Dir, cmd.Env = clone, []string{"PATH=" + os.Getenv("PATH"), "GORACE=" + os.Getenv("GORACE")}
		return cmd
	}

	server := bash(blocks[0])
	for _, port := range []string{"API", "XDS", "HTTPS", "HTTP", "HEALTH", "ADMIN"} {
		server.Env = append(server.Env, "SHINGLE_"+port+"_ADDR="+must(harness.FreeAddr())(t).String())
	}
	server.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	p := must(harness.Start(server))(t)
	t.Cleanup(func() {
		_ = syscall.Kill(-p.PID(), syscall.SIGTERM) // it fails only if all of them have ended
		p.Kill()                                    // returns once none has the output open
	})
	check(t, p.Await(patient(t), "https://hello.sample.localhost", 1))
	_, offered, _ := strings.Cut(p.Log.String(), "To visit the sample domain:\n\n")
	offered, _, _ = strings.Cut(offered, "\n")

	out, err := bash(offered + "\n" + strings.Join(blocks[1:], "\n")).CombinedOutput()
	if err != nil {
		t.Fatalf("%v:\n%s", err, out)
	}
	contains(t, "the output", string(out), "Hello from hello.sample.localhost", "Hello from shop.acme.localhost")
}
