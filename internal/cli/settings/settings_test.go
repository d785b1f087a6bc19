package settings_test

import (
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/shingle-proxy/shingle/internal/cli/settings"
)

// limits is a list of a type that pflag lacks.
type limits string

func (l *limits) Type() string          { return "limits" }
func (l *limits) String() string        { return string(*l) }
func (l *limits) Set(text string) error { *l += limits(text); return nil }

// run runs a command line in a folder where c.yaml has the given content. It returns the
// flags that were set, or the error.
func run(t *testing.T, line, variables, file string) string {
	t.Helper()
	t.Chdir(t.TempDir())
	if err := os.WriteFile("c.yaml", []byte(file), 0o600); err != nil {
		t.Fatal(err)
	}
	var set []string
	report := func(cmd *cobra.Command, _ []string) {
		cmd.Flags().Visit(func(f *pflag.Flag) {
			if f.Name != "config" {
				set = append(set, fmt.Sprintf("%s=%s", f.Name, f.Value))
			}
		})
	}
	server := &cobra.Command{Use: "serve", Run: report}
	flags := server.Flags()
	flags.String("data", "", "")
	flags.String("api-addr", "", "")
	flags.String("acme-email", "", "")
	flags.Uint16("https-port", 0, "")
	flags.Bool("agree", false, "")
	flags.Duration("after", 0, "")
	flags.StringSlice("peers", []string{"default"}, "")
	flags.Var(new(limits), "quota", "")

	tool, backup := &cobra.Command{Use: "store"}, &cobra.Command{Use: "backup", Run: report}
	tool.PersistentFlags().String("data", "", "")
	backup.Flags().String("out", "", "")
	if err := backup.MarkFlagRequired("out"); err != nil {
		t.Fatal(err)
	}
	tool.AddCommand(backup)

	env := make(map[string]string)
	for variable := range strings.SplitSeq(variables, ";") {
		name, value, _ := strings.Cut(variable, "=")
		env[name] = value
	}
	root := &cobra.Command{Use: "shingle"}
	root.AddCommand(settings.Commands{Servers: []*cobra.Command{server}, Tools: []*cobra.Command{tool}}.Bind(func(name string) string { return env[name] })...)
	root.SetArgs(strings.Fields(line))
	root.SetOut(io.Discard)
	root.SetErr(io.Discard)
	if err := root.Execute(); err != nil {
		return err.Error()
	}
	return strings.Join(set, " ")
}

func TestAFlagBeatsAVariableWhichBeatsTheFile(t *testing.T) {
	const file = "data: file\napi-addr: file\nacme-email: file\npeers: [file]\n"
	for _, tt := range []struct{ line, variables, want string }{
		{"serve", "", ""},
		{"serve --config c.yaml --data flag", "SHINGLE_DATA=env;SHINGLE_API_ADDR=env", "acme-email=file api-addr=env data=flag peers=[file]"},
		{"serve --peers flag", "SHINGLE_CONFIG=c.yaml;SHINGLE_PEERS=env;SHINGLE_DATA=", "acme-email=file api-addr=file data=file peers=[flag]"},
		{"serve --config=", "SHINGLE_CONFIG=c.yaml;SHINGLE_PEERS=a, b\r\n;SHINGLE_AGREE=Yes", "agree=true peers=[a,b]"},
		{"store backup --config c.yaml", "SHINGLE_OUT=env", "data=file out=env"},
		{"serve", "SHINGLE_HTTPS_PORT=tcp://10.0.0.1:443;SHINGLE_API=x;SHINGLE_HELP=true", ""},
		{"serve", "SHINGLE_HTTPS_PORT=https", `SHINGLE_HTTPS_PORT: invalid value "https": want a whole number from 0 to 65535`},
		{"serve --config absent", "", "read the config file: open absent: no such file or directory"},
		{"serve extra", "", `unknown command "extra" for "shingle serve"`},
	} {
		if got := run(t, tt.line, tt.variables, file); got != tt.want {
			t.Errorf("%s %s:\n got %s\nwant %s", tt.variables, tt.line, got, tt.want)
		}
	}
}

func TestFilesAreReadAsPeopleWriteThem(t *testing.T) {
	for file, want := range map[string]string{
		"":                                       "",
		"# nothing yet\n---\n":                   "",
		"\ufeffdata:\t1.10\r\nagree: on\r\n":     "agree=true data=1.10",
		"data: no\nafter: 1h30m # why\n":         "after=1h30m0s data=no",
		"api-addr: :443\ndata: ''":               "api-addr=:443 data=",
		"peers:\n- a\n- b":                       "peers=[a,b]",
		"peers: a, b":                            "peers=[a,b]",
		"peers:\n# - a\nquota: []":               "",
		"quota:\n  domains: 5\n  sites: 2":       "quota=domains=5,sites=2",
		"data: &d x\npeers: [*d]":                "data=x peers=[x]",
		"{\n\t\"data\": \"x\", \"agree\": true}": "agree=true data=x",
	} {
		if got := run(t, "serve --config c.yaml", "", file); got != want {
			t.Errorf("%q:\n got %s\nwant %s", file, got, want)
		}
	}
}

func TestMistakesInAFileAreNamed(t *testing.T) {
	for file, want := range map[string]string{
		"data: x\napi-adr: y":          `line 2: unknown setting "api-adr" (did you mean "api-addr"?)`,
		"SHINGLE_API_ADDR: y":          `(did you mean "api-addr"?)`,
		"--data: y":                    `(did you mean "data"?)`,
		"email: y":                     `(did you mean "acme-email"?)`,
		"acme:\n  email: y":            `no sections, so write "acme-email"`,
		"out: y":                       "line 1: out is a setting of `shingle store backup`, not of this command",
		"config: y":                    "cannot name another",
		"data: x\n\ndata: y":           `line 3: "data" was already set on line 1`,
		"\nafter: 30":                  `line 2: after: invalid value "30": want a duration with its unit`,
		"agree: maybe":                 "want true or false",
		"data: [a, b]":                 "data: want one value",
		"data:":                        "data: it has no value",
		"peers:\n- a\n- [b]":           "peers: the item on line 3: want one value",
		"peers: &p [*p]":               "want one value",
		"peers:\n\t- a":                "line 2: indented with a tab",
		"data: \u00a0x":                "no-break",
		"data: x\napi-addr: [::]:443":  "line 2: an IPv6 address needs quotes",
		"data=x":                       "line 1: want settings as `name: value`",
		"data: x\n---\ndata: y":        "line 2: a second document",
		strings.Repeat("#\n", 1<<19+1): "larger than the limit",
	} {
		if got := run(t, "serve --config c.yaml", "", file); !strings.HasPrefix(got, "c.yaml: ") || !strings.Contains(got, want) {
			t.Errorf("%.40q:\n got %s\nwant %s", file, got, want)
		}
	}
	const want = `c.yaml: line 1: unknown setting "agrea" (did you mean "agree"?)`
	if got := run(t, "store backup --out x --config c.yaml", "", "agrea: true"); got != want {
		t.Errorf("a tool got %s, want %s", got, want)
	}
}
