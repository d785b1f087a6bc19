package cli

import (
	"context"
	"errors"
	"io"
	"strings"
	"syscall"
	"testing"

	"github.com/spf13/cobra"
)

func TestBadUsage(t *testing.T) {
	sh := offline(t)
	for line, message := range map[string]string{
		"":                           "give one of the commands apply, cluster, completion, doctor, domain, events, explain, export, import, issuing, policy, redirects, site, tenant, token, usage, webhook; see `shingle --help`",
		"site":                       "give one of the commands delete, diff, get, history, list, put, rollback, status",
		"frobnicate":                 `unknown command "frobnicate"`,
		"domain frobnicate":          "unknown command \"frobnicate\"; see `shingle domain --help`",
		"domain frobnicate --site a": `unknown command "frobnicate"`,
		"domain create a.test":       "unknown command \"create\"; did you mean `shingle domain add`?",
		"help domain frobnicate":     `unknown command "frobnicate"`,
		"completion csh":             `unknown command "csh"`,
		"tenant list --token secret": "unknown flag: --token",
		"token list acme":            `unexpected argument "acme"`,
		"site get":                   "missing the argument TENANT/SITE",
		"site get web":               `"web" does not name a site; give TENANT/SITE`,
		"tenant get acme/web":        `"acme/web" does not name a tenant`,
		"domain get https://a.test/": `hostname "https://a.test/"`,

		"tenant list -o yaml":          `invalid argument "yaml" for "-o, --output" flag: give table or json`,
		"tenant list --limit 0":        `invalid argument "0" for "--limit" flag: give a whole number above zero`,
		"tenant list --timeout 30":     `invalid argument "30" for "--timeout" flag: give a duration above zero`,
		"tenant create a --metadata b": `invalid argument "b" for "--metadata" flag: give KEY=VALUE`,
		"tenant delete a --etag=":      `invalid argument "" for "--etag" flag: it is empty`,
		"domain list --tenant=":        `invalid argument "" for "--tenant" flag`,
		"token create --role root":     `invalid argument "root" for "--role" flag: give operator, provisioner, viewer or tenant`,

		"tenant update a":                  "nothing to change",
		"token create":                     "give --role or --tenant",
		"site put a/b":                     "give either --origin URL or -f FILE",
		"site put a/b --origin x -f y":     "give either --origin URL or -f FILE",
		"site put a/b -f missing.yaml":     "missing.yaml: no such file or directory",
		"site put a/b -f -":                "standard input: the file is empty",
		"domain add a.test":                "give --site TENANT/SITE, --redirect HOSTNAME, or --certificate-only",
		"domain update a.test --key k.pem": "--key needs --cert",

		"domain update a.test --verified false":                   `unexpected argument "false": a switch takes its value as --flag=false`,
		"domain add a.test --site a/b --certificate-only":         "give only one of --site, --redirect and --certificate-only",
		"domain update a.test --cert c.pem --managed-certificate": "give either --cert or --managed-certificate",
		"domain update a.test --managed-certificate=false":        "--managed-certificate cannot be false",
		"domain get tenants/a/domains/a.test --tenant b":          "the domain's name says a but --tenant says b",
	} {
		sh.fails(exitUsage, message, line)
	}
	equal(t, sh.run("domain frobnicate --help").code, exitUsage)
}

func TestServerCommands(t *testing.T) {
	var outcome error
	sh := offline(t)
	sh.more = func() []*cobra.Command {
		run := func(*cobra.Command, []string) error { return outcome }
		dev := &cobra.Command{Use: "dev", Short: "Run it all", RunE: run}
		initStore := &cobra.Command{Use: "init", RunE: run}
		initStore.Flags().String("etcd", "", "")
		if err := initStore.MarkFlagRequired("etcd"); err != nil {
			t.Fatal(err)
		}
		store := &cobra.Command{Use: "store"}
		store.AddCommand(initStore)
		return []*cobra.Command{dev, store}
	}
	contains(t, sh.ok("--help"), "Server commands:\n  dev         Run it all\n")
	sh.ok("store init --etcd a")
	sh.fails(exitUsage, "unknown flag: --api", "dev --api a")
	sh.fails(exitUsage, `unexpected argument "now"`, "dev now")
	sh.fails(exitUsage, `unknown command "frobnicate"`, "store frobnicate")
	sh.fails(exitUsage, `required flag(s) "etcd" not set`, "store init")

	outcome = UsageError(errors.New("bad port"))
	sh.fails(exitUsage, "bad port\n", "dev")
	outcome = errors.New("it stopped:\n\x1b[31mits log")
	sh.fails(exitFailure, "it stopped:\n\\x1b[31mits log\n", "dev")
	outcome = UsageError(nil)
	sh.ok("dev")
}

func TestEveryCommandHasHelp(t *testing.T) {
	for _, group := range Root(Env{}).Commands() {
		if group.GroupID == "" { // cobra's own
			continue
		}
		for _, cmd := range append(group.Commands(), group) {
			if cmd.Short == "" || !strings.Contains(cmd.Example, cmd.CommandPath()) {
				t.Errorf("%s lacks a sentence or an example", cmd.CommandPath())
			}
		}
	}
}

type fullDisk struct{}

func (fullDisk) Write([]byte) (int, error) { return 0, syscall.ENOSPC }

func TestLostOutputIsAnError(t *testing.T) {
	sh, _ := online(t)
	sh.stdout = fullDisk{}
	for _, line := range []string{"tenant list", "tenant list -o json", "site get acme/web -o yaml", "token create --role operator", "completion bash", "--help"} {
		sh.fails(exitFailure, "write to standard output: no space left on device", line)
	}
}

func TestInterruptWhileReadingInput(t *testing.T) {
	sh := offline(t)
	ctx, interrupt := context.WithCancel(t.Context())
	stdin, keyboard := io.Pipe()
	defer keyboard.Close()
	sh.ctx, sh.stdin = ctx, stdin
	go func() {
		defer interrupt()
		if _, err := io.WriteString(keyboard, "origins:"); err != nil {
			t.Error(err)
		}
	}()
	sh.fails(exitInterrupted, "interrupted\n", "site put acme/web -f -")
}

func TestCompletion(t *testing.T) {
	sh, _ := online(t)
	sh.ok("tenant create beta")
	sh.ok("domain add shop.example.com --site acme/web")
	sh.ok("domain add blog.example.com --site acme/web")
	for _, tc := range []struct{ line, prefix, want string }{
		{"tenant get", "", "acme\nbeta\n"},
		{"tenant get acme", "", ""},
		{"tenant create", "", ""},
		{"site put", "acme/", "acme/web\n"},
		{"domain delete", "sh", "shop.example.com\n"},
		{"domain delete --tenant beta", "", ""},
		{"domain add a.test --site", "a", "acme/web\n"},
		{"domain list --tenant", "b", "beta\n"},
		{"domain list -o", "", "table\njson\n"},
		{"site get -o", "", "table\njson\nyaml\n"},
		{"token create --role", "", "operator\nprovisioner\nviewer\ntenant\n"},
	} {
		equal(t, sh.ok("__complete "+tc.line, tc.prefix), tc.want+":4\n")
	}
	equal(t, offline(t).ok("__complete tenant get", ""), ":4\n")
}

func TestVersionFlag(t *testing.T) {
	sh := offline(t)
	sh.fails(exitUsage, "unknown flag: --version", "--version")
	sh.more = func() []*cobra.Command {
		return []*cobra.Command{{Use: "version", Run: func(cmd *cobra.Command, _ []string) { cmd.Println("v1") }}}
	}
	equal(t, sh.ok("--version"), "v1\n")
}
