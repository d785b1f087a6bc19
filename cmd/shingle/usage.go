package main

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/shingle-proxy/shingle/internal/cli"
	"github.com/shingle-proxy/shingle/internal/envoy/render"
	"github.com/shingle-proxy/shingle/internal/node/standalone"
	"github.com/shingle-proxy/shingle/internal/traffic/ledger"
)

// usageDatabaseFlag returns the function that opens the ledger, which is nil if the flag is not given.
func usageDatabaseFlag(flags *pflag.FlagSet) func() (*ledger.Ledger, error) {
	address := flags.String("usage-db", "", "the `URL` of the PostgreSQL database for traffic figures, which are off without one; give every shard and router the same")
	return func() (*ledger.Ledger, error) {
		if *address == "" {
			return nil, nil
		}
		l, err := ledger.PostgreSQL(*address)
		if err != nil {
			return nil, cli.UsageError(fmt.Errorf("--usage-db: %w", err))
		}
		return l, nil
	}
}

// usageRetentionFlags returns the function that checks them together.
func usageRetentionFlags(flags *pflag.FlagSet, r *ledger.Retention) func() error {
	const same = "; give every shard the same"
	*r = ledger.DefaultRetention
	flags.Var(keepFlag(&r.Minutes), "keep-usage-minutes", "how long traffic figures are kept by the minute"+same)
	flags.Var(keepFlag(&r.Hours), "keep-usage-hours", "how long they are kept by the hour"+same)
	flags.Var(keepFlag(&r.Days), "keep-usage-days", "how long they are kept by the day"+same)
	return func() error {
		// A month's alerts are judged by its days, and a 0 that was meant as "for ever" would erase every bill.
		if r.Minutes > r.Hours || r.Hours > r.Days || r.Hours < 24*time.Hour || r.Days < 31*24*time.Hour {
			return cli.UsageError(errors.New("--keep-usage-hours must be at least 1d and --keep-usage-minutes, and --keep-usage-days at least 31d and --keep-usage-hours"))
		}
		return nil
	}
}

func usageIntervalFlag(flags *pflag.FlagSet, s *render.Settings) {
	s.UsageInterval = render.DefaultUsageInterval
	flags.Var(&value{kind: "duration", text: s.UsageInterval.String(), parse: func(text string) (err error) {
		s.UsageInterval, err = time.ParseDuration(text)
		if err != nil || s.UsageInterval < render.MinUsageInterval || s.UsageInterval > render.MaxUsageInterval {
			return fmt.Errorf("want a duration from %s to %s", render.MinUsageInterval, render.MaxUsageInterval)
		}
		return nil
	}}, "usage-interval", "how often Envoy reports its tenants' requests and bytes, and so how much of them it loses if it is killed")
}

// usageSuffix ends the name of the file that has a data folder's traffic figures, beside its backup.
const usageSuffix = ".usage"

// backUpUsage does nothing for a store in etcd, whose figures are PostgreSQL's to back up.
func backUpUsage(cmd *cobra.Command, location *storeLocation, backup string, report io.Writer) error {
	if len(location.endpoints) > 0 {
		return nil
	}
	if backup == "-" {
		fmt.Fprintln(report, "traffic figures are left out, as they need a file of their own; give a FILE in place of -")
		return nil
	}
	saved, err := standalone.BackUpUsage(cmd.Context(), location.data, backup+usageSuffix)
	if err != nil {
		return fmt.Errorf("back up the traffic figures: %w", err)
	} else if saved {
		fmt.Fprintln(report, "backed up the traffic figures to", backup+usageSuffix)
	}
	return nil
}

func restoreUsage(cmd *cobra.Command, location *storeLocation, backup string) error {
	if len(location.endpoints) > 0 || backup == "-" {
		return nil
	}
	switch restored, err := standalone.RestoreUsage(location.data, backup+usageSuffix); {
	case errors.Is(err, fs.ErrExist):
		fmt.Fprintln(cmd.OutOrStdout(), "kept the folder's own traffic figures, in place of", backup+usageSuffix)
	case err != nil:
		return fmt.Errorf("restore the traffic figures: %w", err)
	case restored:
		fmt.Fprintln(cmd.OutOrStdout(), "restored the traffic figures from", backup+usageSuffix)
	}
	return nil
}
