package main

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/shingle-proxy/shingle/internal/cli"
	"github.com/shingle-proxy/shingle/internal/cli/settings"
)

// eachOwnCommand visits new commands that run in the given environment.
func eachOwnCommand(env map[string]string, visit func(*cobra.Command)) {
	var walk func([]*cobra.Command)
	walk = func(commands []*cobra.Command) {
		for _, cmd := range commands {
			walk(cmd.Commands())
			if !cmd.HasSubCommands() && cmd.Name() != "version" {
				_ = cmd.ParseFlags(nil) // adds its parents' flags
				visit(cmd)
			}
		}
	}
	walk(ownCommands(cli.Env{Getenv: func(name string) string { return env[name] }}))
}

// loadSettings fills in a command's flags, and stops short of running it.
func loadSettings(cmd *cobra.Command) (err error) {
	for _, args := range [][]string{nil, {"argument"}} {
		if err = cmd.ValidateArgs(args); err == nil || strings.Contains(err.Error(), ": line ") {
			break
		}
	}
	return err
}

func TestEveryFlagIsAVariableAndALineToo(t *testing.T) {
	for _, source := range []string{"variable", "file"} {
		env, seen := make(map[string]string), 0
		eachOwnCommand(env, func(cmd *cobra.Command) {
			clear(env)
			env["SHINGLE_CONFIG"] = filepath.Join(t.TempDir(), "shingle.yaml")
			var lines []byte
			var flags []*pflag.Flag
			cmd.Flags().VisitAll(func(f *pflag.Flag) {
				if f.Name == "config" {
					return
				}
				f.Value = &value{kind: "string", parse: func(string) error { return nil }}
				f.Changed = false // a sibling may share it
				flags = append(flags, f)
				if source == "file" {
					lines = append(lines, f.Name+": for "+f.Name+"\n"...)
				} else {
					env[settings.Variable(f.Name)] = "for " + f.Name
				}
			})
			if err := os.WriteFile(env["SHINGLE_CONFIG"], lines, 0o600); err != nil {
				t.Fatal(err)
			}
			if err := loadSettings(cmd); err != nil {
				t.Errorf("%s: %v", cmd.CommandPath(), err)
			}
			for _, f := range flags {
				seen++
				if f.Value.String() != "for "+f.Name {
					t.Errorf("%s does not take --%s from a %s", cmd.CommandPath(), f.Name, source)
				}
			}
		})
		if seen < 100 {
			t.Errorf("only %d flags were found", seen)
		}
	}
}

// A shell that has sourced a data folder's env file must still be able to start a server.
func TestNoSettingIsAClientsVariable(t *testing.T) {
	eachOwnCommand(nil, func(cmd *cobra.Command) {
		cmd.Flags().VisitAll(func(f *pflag.Flag) {
			if v := settings.Variable(f.Name); slices.Contains([]string{"SHINGLE_API", "SHINGLE_API_CA", "SHINGLE_TOKEN", "SHINGLE_CA", "SHINGLE_XDS"}, v) {
				t.Errorf("%s would take --%s from %s", cmd.CommandPath(), f.Name, v)
			}
		})
	})
}

func TestTheExampleFileIsValidWithEveryLineOn(t *testing.T) {
	example, err := os.ReadFile("../../deploy/systemd/shingle.yaml")
	if err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(t.TempDir(), "shingle.yaml")
	if err := os.WriteFile(path, regexp.MustCompile(`(?m)^#(\w)`).ReplaceAll(example, []byte("$1")), 0o600); err != nil {
		t.Fatal(err)
	}
	var got string
	eachOwnCommand(map[string]string{"SHINGLE_CONFIG": path}, func(cmd *cobra.Command) {
		if cmd.CommandPath() == "standalone" {
			err, got = loadSettings(cmd), cmd.Flag("edge-ips").Value.String()
		}
	})
	if want := "192.0.2.1,2001:db8::1"; err != nil || got != want {
		t.Errorf("edge-ips is %q, want %q; error: %v", got, want, err)
	}
}
