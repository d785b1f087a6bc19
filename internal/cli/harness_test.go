package cli

import (
	"context"
	"io"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/spf13/cobra"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/admin"
	"github.com/shingle-proxy/shingle/internal/admin/admintest"
)

// A shell runs commands as a person would. Change a copy to change one command.
type shell struct {
	t          *testing.T
	ctx        context.Context
	api, token string
	vars       map[string]string // any others
	stdin      io.Reader
	stdout     io.Writer // if set, in place of the result's
	stderr     io.Writer // likewise
	more       func() []*cobra.Command
}

type result struct {
	code           int
	stdout, stderr string
}

// offline returns a shell with no usable address, which therefore calls nothing.
func offline(t *testing.T) shell {
	t.Helper()
	return shell{t: t, ctx: t.Context(), api: "nowhere", stdin: strings.NewReader("")}
}

// online returns the operator's shell on a new server with the site acme/web.
func online(t *testing.T, options ...func(*admin.Config)) (shell, *admintest.Server) {
	t.Helper()
	server := admintest.New(t, options...)
	sh := offline(t)
	sh.api, sh.token = "http://"+server.Addr, server.Operator
	sh.ok("tenant create acme")
	sh.ok("site put acme/web --origin http://127.0.0.1:3000")
	return sh, server
}

// run runs the words of line, followed by args as they are.
func (sh shell) run(line string, args ...string) result {
	var stdout, stderr strings.Builder
	vars := map[string]string{"SHINGLE_API": sh.api, "SHINGLE_TOKEN": sh.token}
	maps.Copy(vars, sh.vars)
	env := Env{Stdin: sh.stdin, Stdout: &stdout, Stderr: &stderr, Getenv: func(key string) string { return vars[key] }}
	if sh.stdout != nil {
		env.Stdout = sh.stdout
	}
	if sh.stderr != nil {
		env.Stderr = sh.stderr
	}
	var more []*cobra.Command
	if sh.more != nil {
		more = sh.more()
	}
	code := Run(sh.ctx, append(strings.Fields(line), args...), env, more...)
	return result{code, stdout.String(), stderr.String()}
}

// ok returns the output of a command that must succeed.
func (sh shell) ok(line string, args ...string) string {
	sh.t.Helper()
	r := sh.run(line, args...)
	if r.code != exitOK {
		sh.t.Fatalf("%s: exit %d: %s", line, r.code, r.stderr)
	}
	return r.stdout
}

// fails checks that a command prints one error, which starts with message, and
// no output.
func (sh shell) fails(code int, message, line string, args ...string) {
	sh.t.Helper()
	r := sh.run(line, args...)
	if r.code != code || r.stdout != "" || !strings.HasPrefix(r.stderr, "shingle: "+message) || strings.Count(r.stderr, "shingle: ") != 1 {
		sh.t.Errorf("%s:\n got exit %d, %q and output %q\nwant exit %d, %q", line, r.code, r.stderr, r.stdout, code, message)
	}
}

func (sh shell) domain(line string, args ...string) *shinglev1.Domain {
	sh.t.Helper()
	return decode(sh.t, sh.ok("-o json "+line, args...), new(shinglev1.Domain))
}

func (sh shell) site(line string, args ...string) *shinglev1.Site {
	sh.t.Helper()
	return decode(sh.t, sh.ok("-o json "+line, args...), new(shinglev1.Site))
}

func (sh shell) tenant(line string, args ...string) *shinglev1.Tenant {
	sh.t.Helper()
	return decode(sh.t, sh.ok("-o json "+line, args...), new(shinglev1.Tenant))
}

// as returns the shell of a new token of a tenant.
func (sh shell) as(tenant string) shell {
	sh.t.Helper()
	sh.token = sh.ok("token create --tenant " + tenant)
	return sh
}

func (sh shell) piping(text string) shell {
	sh.stdin = strings.NewReader(text)
	return sh
}

func decode[M proto.Message](t *testing.T, text string, m M) M {
	t.Helper()
	if err := protojson.Unmarshal([]byte(text), m); err != nil {
		t.Fatalf("%v in %q", err, text)
	}
	return m
}

func tempFile(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmp.AllowUnexported(result{}, endpoint{})); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in:\n%s", part, text)
		}
	}
}
