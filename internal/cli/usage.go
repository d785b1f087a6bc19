package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"
)

// checkUsage makes every mistake in a command line a usage error. Left alone,
// cobra answers several of them with help and success.
func checkUsage(root *cobra.Command) {
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		if unknown := unknownCommand(cmd); unknown != nil {
			return unknown // whose flags could hardly be known
		}
		return misuse(cmd, err)
	})
	checkArguments(root)
	if help, _, err := root.Find([]string{"help"}); err == nil {
		help.Args = helpTopic
	}
}

func checkArguments(cmd *cobra.Command) {
	for _, sub := range cmd.Commands() {
		checkArguments(sub)
	}
	if cmd.HasSubCommands() && !cmd.Runnable() {
		cmd.RunE = missingCommand
	}
	check := cmd.Args
	if check == nil {
		check = noArguments
	}
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if err := unknownCommand(cmd); err != nil {
			return err
		}
		// Cobra checks the flags again later, where no hook can mark the error.
		for _, err := range []error{check(cmd, args), cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups()} {
			if err != nil {
				return misuse(cmd, err)
			}
		}
		return nil
	}
}

func misuse(cmd *cobra.Command, err error) error {
	return usagef("%w; see `%s --help`", err, cmd.CommandPath())
}

func missingCommand(cmd *cobra.Command, _ []string) error {
	var names []string
	for _, sub := range cmd.Commands() {
		if sub.IsAvailableCommand() {
			names = append(names, sub.Name())
		}
	}
	return misuse(cmd, fmt.Errorf("give one of the commands %s", strings.Join(names, ", ")))
}

// unknownCommand returns an error if cmd was given an argument where it takes a
// subcommand.
func unknownCommand(cmd *cobra.Command) error {
	if !cmd.HasSubCommands() || cmd.Flags().NArg() == 0 {
		return nil
	}
	name := cmd.Flags().Arg(0)
	err := fmt.Errorf("unknown command %q", name)
	cmd.SuggestionsMinimumDistance = 2
	if near := cmd.SuggestionsFor(name); len(near) > 0 {
		return usagef("%w; did you mean `%s %s`?", err, cmd.CommandPath(), near[0])
	}
	return misuse(cmd, err)
}

func helpTopic(help *cobra.Command, args []string) error {
	cmd, rest, err := help.Root().Find(args)
	if err == nil && cmd.HasSubCommands() && len(rest) > 0 {
		return misuse(cmd, fmt.Errorf("unknown command %q", rest[0]))
	}
	return UsageError(err)
}

func noArguments(_ *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	if args[0] == "true" || args[0] == "false" {
		return fmt.Errorf("unexpected argument %q: a switch takes its value as --flag=%[1]s", args[0])
	}
	return fmt.Errorf("unexpected argument %q", args[0])
}

// oneArgument checks for the argument that follows the name in cmd.Use.
func oneArgument(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return fmt.Errorf("missing the argument %s", strings.Fields(cmd.Use)[1])
	}
	return noArguments(cmd, args[1:])
}
