package main

import (
	"cmp"
	_ "embed"
	"flag"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/aymanbagabas/go-udiff"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/shingle-proxy/shingle/internal/cli"
)

var update = flag.Bool("update", false, "rewrite docs/reference/cli.md")

const referencePage = "../../docs/reference/cli.md"

// referencePreamble is the hand-written start of the page, about what the client commands share.
//
//go:embed testdata/preamble.txt
var referencePreamble string

// commandTree returns every command, in an environment that has no variables.
func commandTree() *cobra.Command {
	env := cli.Env{Stdin: strings.NewReader(""), Stdout: io.Discard, Stderr: io.Discard, Getenv: func(string) string { return "" }}
	return cli.Root(env, ownCommands(env)...)
}

func TestCommandReference(t *testing.T) {
	want := commandReference(commandTree())
	if *update {
		if err := os.WriteFile(referencePage, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	got, err := os.ReadFile(referencePage)
	if err != nil {
		t.Fatal(err)
	}
	if diff := udiff.Unified(referencePage, "the commands", string(got), want); diff != "" {
		t.Errorf("the page is stale; run make generate, or this test with -update:\n%s", diff)
	}
}

// commandReference shows each flag with the command that declares it, and once only if a
// whole group has it.
func commandReference(root *cobra.Command) string {
	var index, body strings.Builder
	for _, group := range root.Groups() {
		commands := slices.DeleteFunc(available(root), func(cmd *cobra.Command) bool { return cmd.GroupID != group.ID })
		fmt.Fprintf(&body, "\n## %s\n", strings.TrimSuffix(group.Title, ":"))
		common := sharedRows(commands)
		if len(common) > 0 {
			fmt.Fprint(&body, "\nFlags that they share:\n")
			writeFlags(&body, common)
		}
		for _, cmd := range commands {
			fmt.Fprintf(&index, "| %s | %s |\n", commandLink(cmd), plain(cmd.Short))
			writeCommand(&body, cmd, "###", common)
		}
	}
	return referencePreamble + "\n| Command | Purpose |\n|---|---|\n" + index.String() + body.String()
}

func available(parent *cobra.Command) []*cobra.Command {
	return slices.DeleteFunc(slices.Clone(parent.Commands()), func(cmd *cobra.Command) bool { return !cmd.IsAvailableCommand() })
}

// sharedRows returns the flags that all of a group have, but for those of it that have none.
func sharedRows(group []*cobra.Command) (shared []string) {
	first := true
	for _, cmd := range group {
		rows := rowsOf(cmd.LocalFlags())
		if cmd.HasAvailableSubCommands() {
			rows = append(rows, sharedRows(available(cmd))...)
		}
		switch {
		case len(rows) == 0:
		case first:
			shared, first = rows, false
		default:
			shared = slices.DeleteFunc(shared, func(row string) bool { return !slices.Contains(rows, row) })
		}
	}
	return shared
}

func writeCommand(w io.Writer, cmd *cobra.Command, level string, shared []string) {
	unshared := func(flags *pflag.FlagSet) []string {
		return slices.DeleteFunc(rowsOf(flags), func(row string) bool { return slices.Contains(shared, row) })
	}
	usage := strings.TrimSuffix(cmd.UseLine(), " [flags]")
	if cmd.HasAvailableSubCommands() {
		usage += " COMMAND"
	}
	fmt.Fprintf(w, "\n%s %s\n\n`%s`\n\n%s\n", level, cmd.CommandPath(), usage, plain(cmp.Or(cmd.Long, cmd.Short+".")))
	if cmd.Example != "" && !cmd.HasAvailableSubCommands() {
		fmt.Fprintf(w, "\n```sh\n%s\n```\n", indent.ReplaceAllString(cmd.Example, ""))
	}
	cmd.VisitParents(func(parent *cobra.Command) {
		if len(unshared(parent.PersistentFlags())) > 0 {
			fmt.Fprintf(w, "\nIt takes the flags of %s too.\n", commandLink(parent))
		}
	})
	writeFlags(w, unshared(cmd.LocalFlags()))
	for _, sub := range available(cmd) {
		writeCommand(w, sub, level+"#", shared)
	}
}

func writeFlags(w io.Writer, rows []string) {
	if len(rows) > 0 {
		fmt.Fprintf(w, "\n| Flag | Default | Meaning |\n|---|---|---|\n%s", strings.Join(rows, ""))
	}
}

func rowsOf(flags *pflag.FlagSet) (rows []string) {
	flags.VisitAll(func(f *pflag.Flag) {
		if f.Hidden {
			return
		}
		argument, usage := pflag.UnquoteUsage(f)
		name := strings.TrimSpace("--" + f.Name + " " + argument)
		if f.Shorthand != "" {
			name = "-" + f.Shorthand + ", " + name
		}
		var byDefault string
		if said := saidDefault.FindStringSubmatch(usage); said != nil {
			usage, byDefault = said[1], plain(said[2]+said[3])
		} else if !slices.Contains([]string{"", "false", "0", "0s", "[]"}, f.DefValue) {
			byDefault = "`" + f.DefValue + "`"
		}
		rows = append(rows, fmt.Sprintf("| `%s` | %s | %s |\n", strings.ReplaceAll(name, "|", `\|`), byDefault, plain(usage)))
	})
	return rows
}

func commandLink(cmd *cobra.Command) string {
	return fmt.Sprintf("[`%s`](#%s)", cmd.CommandPath(), strings.ReplaceAll(cmd.CommandPath(), " ", "-"))
}

var (
	markup = regexp.MustCompile(`[*<|$\[\\]`)
	indent = regexp.MustCompile(`(?m)^  `)
	// saidDefault matches a flag's usage that ends by saying what its default is.
	saidDefault = regexp.MustCompile(`^(.*) \((?:default (.*)|(required))\)$`)
)

// plain has Markdown show text as it is.
func plain(text string) string { return markup.ReplaceAllString(text, `\$0`) }
