package cli

import (
	"io"
	"os"
	"strings"
	"testing"
)

// A keyboard is a terminal at which text is typed.
type keyboard struct {
	io.Reader
	terminal *os.File
}

func (k keyboard) Fd() uintptr { return k.terminal.Fd() }

func TestAForcedDeletionOfATenantAsksFirstAtATerminal(t *testing.T) {
	open := func(path string) *os.File {
		file, err := os.OpenFile(path, os.O_RDWR, 0)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { file.Close() })
		return file
	}
	sh, _ := online(t)
	terminal := open("/dev/ptmx")
	sh.stdin = keyboard{strings.NewReader("y\n"), terminal}
	r := sh.run("tenant delete acme --force")
	equal(t, r.code, exitFailure)
	contains(t, r.stderr, "1 site and 0 domains", "Type acme", "nothing was deleted")
	sh.stdin = keyboard{strings.NewReader("acme\n"), terminal}
	equal(t, sh.ok("tenant delete acme --force"), "tenant acme deleted\n")

	for flags, stdin := range map[string]io.Reader{"--yes": keyboard{strings.NewReader(""), terminal}, "": open(os.DevNull)} {
		sh.stdin = stdin
		sh.ok("tenant create acme")
		equal(t, sh.ok("tenant delete acme --force "+flags), "tenant acme deleted\n")
	}
}
