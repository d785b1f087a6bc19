package cli

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/shingle-proxy/shingle/internal/util/timeutil"
)

// A parsedFlag is a flag whose text is checked as the command line is read.
type parsedFlag[T comparable] struct {
	to    *T
	parse func(string) (T, error)
}

func (f parsedFlag[T]) Set(text string) (err error) {
	*f.to, err = f.parse(text)
	return err
}

func (f parsedFlag[T]) String() string {
	var zero T
	if *f.to == zero {
		return ""
	}
	return fmt.Sprint(*f.to)
}

func (parsedFlag[T]) Type() string { return "string" }

// textFlag refuses "", which comes from an unset variable in a script far more
// often than from a wish for the default.
func textFlag(to *string) pflag.Value {
	return parsedFlag[string]{to, func(text string) (string, error) {
		if text == "" {
			return "", errors.New("it is empty; give a value or leave the flag out")
		}
		return text, nil
	}}
}

func countFlag[N int | int32 | int64](to *N) pflag.Value {
	return parsedFlag[N]{to, func(text string) (N, error) {
		if n, err := strconv.ParseInt(text, 10, 64); err == nil && n > 0 && int64(N(n)) == n {
			return N(n), nil
		}
		return 0, errors.New("give a whole number above zero")
	}}
}

func durationFlag(to *time.Duration) pflag.Value {
	return parsedFlag[time.Duration]{to, parseDuration}
}

func parseDuration(text string) (time.Duration, error) {
	d, ok := timeutil.ParseDuration(text)
	if !ok || d <= 0 {
		return 0, errors.New("give a duration above zero, such as 90s, 12h or 30d")
	}
	return d, nil
}

// addChoice adds a flag that takes one of a few words to a flag set of cmd.
func addChoice(cmd *cobra.Command, flags *pflag.FlagSet, to *string, name, shorthand, usage string, choices ...string) {
	last := len(choices) - 1
	oneOf := strings.Join(choices[:last], ", ") + " or " + choices[last]
	flags.VarP(parsedFlag[string]{to, func(text string) (string, error) {
		text = strings.ToLower(text)
		if slices.Contains(choices, text) {
			return text, nil
		}
		return "", errors.New("give " + oneOf)
	}}, name, shorthand, usage+": "+oneOf)
	completeFlag(cmd, name, cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp))
}

// addTenant adds --tenant, which sets *to to the tenant's full name.
func addTenant(c *client, cmd *cobra.Command, to *string, usage string) {
	cmd.Flags().Var(parsedFlag[string]{to, tenantName}, "tenant", usage)
	completeFlag(cmd, "tenant", tenants(c).complete)
}
