package main

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"mvdan.cc/sh/v3/syntax"

	"github.com/shingle-proxy/shingle/internal/testkit/manualtest"
)

func TestEveryCommandAndFlagThatIsShownExists(t *testing.T) {
	root, seen := commandTree(), 0
	check := func(where, script string) {
		calls, err := shingleCalls(root, script)
		if err != nil {
			t.Errorf("%s: %v, in:\n%s", where, err, script)
		}
		for _, args := range calls {
			seen++
			if err := checkCall(root, args); err != nil {
				t.Errorf("%s: shingle %s: %v", where, strings.Join(args, " "), err)
			}
		}
	}
	for _, page := range manualtest.Pages(t) {
		for _, block := range page.Blocks {
			switch block.Language {
			case "sh":
				check(page.Path, block.Text)
			case "console":
				for _, typed := range prompted.FindAllStringSubmatch(block.Text, -1) {
					check(page.Path, typed[1])
				}
			}
		}
		for _, span := range page.Spans {
			if strings.HasPrefix(span, "shingle ") {
				check(page.Path, span)
			}
		}
	}
	if seen < 200 {
		t.Errorf("only %d commands were found", seen)
	}
}

func TestCommandsAndFlagsThatDoNotExistAreFound(t *testing.T) {
	root := commandTree()
	for script, want := range map[string]string{
		"shingle domain add x --site=a/b -o json # --none": "",
		"shingle shard ... --zone a | grep --none":         "",
		"sudo install shingle /usr/bin && shingle COMMAND": "",
		"shingle domains list":                             `no command "domains"`,
		"id=$(shingle store key make)":                     `no command "make"`,
		"sudo -u shingle shingle store token --zone a":     "no flag --zone",
		"shingle site get x \\\n  -z":                      "no flag -z",
	} {
		var got string
		calls, err := shingleCalls(root, script)
		if err != nil || len(calls) != 1 {
			t.Errorf("%s: found the calls %q; error: %v", script, calls, err)
		} else if err := checkCall(root, calls[0]); err != nil {
			got = err.Error()
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", script, got, want)
		}
	}
}

var (
	prompted    = regexp.MustCompile(`(?m)^\$ ((?:.*\\\n)*.*)`)
	placeholder = regexp.MustCompile(`^([A-Z]+|\.\.\.|)$`)
)

// shingleCalls returns the arguments of each call in a script, also through the likes of sudo.
// A word is cut short where quoting or an expansion starts.
func shingleCalls(root *cobra.Command, script string) (calls [][]string, err error) {
	file, err := syntax.NewParser().Parse(strings.NewReader(script), "")
	if err != nil {
		return nil, err
	}
	for node := range syntax.Preorder(file) {
		call, ok := node.(*syntax.CallExpr)
		if !ok {
			continue
		}
		words := make([]string, len(call.Args))
		for i, word := range call.Args {
			if literal, ok := word.Parts[0].(*syntax.Lit); ok {
				words[i] = literal.Value
			}
		}
		for i, word := range words {
			rest := words[i+1:]
			if path.Base(word) == "shingle" && (i == 0 || len(rest) > 0 && subcommand(root, rest[0]) != nil) {
				calls = append(calls, rest)
				break
			}
		}
	}
	return calls, nil
}

func subcommand(cmd *cobra.Command, name string) *cobra.Command {
	for _, sub := range cmd.Commands() {
		if sub.Name() == name || sub.HasAlias(name) {
			return sub
		}
	}
	return nil
}

func checkCall(cmd *cobra.Command, args []string) error {
	for ; len(args) > 0 && cmd.HasSubCommands() && !strings.HasPrefix(args[0], "-"); args = args[1:] {
		if placeholder.MatchString(args[0]) {
			return nil
		}
		cmd = subcommand(cmd, args[0])
		if cmd == nil {
			return fmt.Errorf("no command %q", args[0])
		}
	}
	known := []string{"--help", "-"}
	if !cmd.HasParent() {
		known = append(known, "--version")
	}
	for _, flags := range []*pflag.FlagSet{cmd.LocalFlags(), cmd.InheritedFlags()} {
		flags.VisitAll(func(f *pflag.Flag) { known = append(known, "--"+f.Name, "-"+f.Shorthand) })
	}
	for _, arg := range args {
		if name, _, _ := strings.Cut(arg, "="); strings.HasPrefix(name, "-") && !slices.Contains(known, name) {
			return fmt.Errorf("no flag %s", name)
		}
	}
	return nil
}
