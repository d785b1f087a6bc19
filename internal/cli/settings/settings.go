// Package settings lets each flag of a command also come from the environment or from a
// config file.
//
// The flag --api-addr is the variable SHINGLE_API_ADDR and the key api-addr, and the first
// of the three that is given wins. All of them end in the flag's own Set, so a command
// declares a setting once, as a flag, and cannot tell where its value came from.
package settings

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

const (
	prefix     = "SHINGLE_"
	configFlag = "config"
)

// Records is the type of a flag that is repeated, each time with KEY=VALUE,KEY=VALUE. A file has
// a list of mappings for it.
const Records = "records"

// Variable returns the name of the environment variable for a flag.
func Variable(flag string) string {
	return prefix + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

// Commands are those of a program that take settings. Each includes its subcommands.
type Commands struct {
	// Servers refuse a file with a key that is not theirs, as it would seem to be in force.
	Servers []*cobra.Command
	// Tools may be given a server's file, so they pass over the keys of other commands.
	Tools []*cobra.Command
}

// Bind gives every command the flag --config, and has it fill in the flags that were not
// given before it runs. It returns the commands.
func (c Commands) Bind(getenv func(string) string) []*cobra.Command {
	all := slices.Concat(c.Servers, c.Tools)
	for _, top := range all {
		for _, cmd := range leaves(top) {
			cmd.Flags().String(configFlag, "", "a YAML `FILE` of settings, named as these flags are; a flag or its "+prefix+" variable overrides it")
			checkArgs := cmd.Args
			if checkArgs == nil {
				checkArgs = cobra.NoArgs
			}
			// No other hook runs before cobra looks for the flags that are required.
			cmd.Args = func(cmd *cobra.Command, args []string) error {
				if err := checkArgs(cmd, args); err != nil {
					return err
				}
				return load(cmd.Flags(), getenv, owners(all), slices.Contains(c.Tools, top))
			}
		}
	}
	return all
}

func leaves(cmd *cobra.Command) (found []*cobra.Command) {
	if !cmd.HasSubCommands() {
		return []*cobra.Command{cmd}
	}
	for _, sub := range cmd.Commands() {
		found = append(found, leaves(sub)...)
	}
	return found
}

// owners returns, for each setting, the first command that has it.
func owners(commands []*cobra.Command) map[string]string {
	owner := make(map[string]string)
	for _, top := range commands {
		for _, cmd := range leaves(top) {
			for _, name := range slices.Concat(names(cmd.LocalFlags()), names(cmd.InheritedFlags())) {
				owner[name] = cmp.Or(owner[name], cmd.CommandPath())
			}
		}
	}
	return owner
}

// names returns the flags that are settings.
func names(flags *pflag.FlagSet) (names []string) {
	flags.VisitAll(func(f *pflag.Flag) {
		if f.Name != "help" && f.Name != configFlag {
			names = append(names, f.Name)
		}
	})
	return names
}

func load(flags *pflag.FlagSet, getenv func(string) string, owner map[string]string, isTool bool) error {
	own := names(flags)
	for _, name := range append(own, configFlag) {
		text := strings.TrimSpace(getenv(Variable(name)))
		if text == "" || flags.Changed(name) || isServiceLink(name, text) {
			continue
		}
		if err := set(flags, name, text); err != nil {
			return fmt.Errorf("%s: %w", Variable(name), err)
		}
	}
	path := flags.Lookup(configFlag).Value.String()
	if path == "" {
		return nil
	}
	entries, err := readFile(path)
	if err != nil {
		return err
	}
	for _, e := range entries {
		switch name := e.key.Value; {
		case slices.Contains(own, name):
			err = e.apply(flags)
		case owner[name] == "":
			err = e.unknown(own, owner, isTool)
		case !isTool:
			err = fmt.Errorf("%s is a setting of `%s`, not of this command", name, owner[name])
		}
		if err != nil {
			return fmt.Errorf("%s: line %d: %w", path, e.key.Line, err)
		}
	}
	return nil
}

// isServiceLink recognises what Kubernetes sets in every pod of a namespace: for a Service
// named shingle-x, SHINGLE_X_PORT=tcp://10.0.0.1:443.
func isServiceLink(name, text string) bool {
	scheme, _, _ := strings.Cut(text, "://")
	return strings.HasSuffix("-"+name, "-port") && slices.Contains([]string{"tcp", "udp", "sctp"}, scheme)
}

// takesList reports whether a flag takes items with commas between. One of a type that
// pflag lacks says so by naming the type in the plural.
func takesList(f *pflag.Flag) bool {
	_, isSlice := f.Value.(pflag.SliceValue)
	kind := f.Value.Type()
	return isSlice || strings.HasSuffix(kind, "s") && !strings.HasSuffix(kind, "ss")
}

var booleans = map[string]string{"yes": "true", "on": "true", "no": "false", "off": "false"}

// wants replaces the errors of pflag's own types, which are those of strconv.
var wants = map[string]string{
	"bool":     "want true or false",
	"duration": "want a duration with its unit, such as 30s, 5m or 72h",
	"int":      "want a whole number",
	"uint16":   "want a whole number from 0 to 65535",
	"uint32":   "want a whole number from 0 to 4294967295",
}

func set(flags *pflag.FlagSet, name, text string) error {
	f, value := flags.Lookup(name), text
	switch kind := f.Value.Type(); {
	case kind == "bool":
		value = cmp.Or(booleans[strings.ToLower(text)], text)
	case takesList(f):
		items := strings.Split(text, ",")
		for i := range items {
			items[i] = strings.TrimSpace(items[i])
		}
		value = strings.Join(items, ",")
	}
	err := flags.Set(name, value)
	if err == nil {
		return nil
	}
	cause := cmp.Or(errors.Unwrap(err), err)
	if want := wants[f.Value.Type()]; want != "" && !strings.HasPrefix(cause.Error(), "want ") {
		cause = errors.New(want)
	}
	return fmt.Errorf("invalid value %.80q: %w", text, cause)
}
