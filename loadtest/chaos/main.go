// Command chaos breaks a whole deployment of real processes on loopback, under traffic.
//
// A round inflicts one fault that must be survived, and counts the requests that fail. A trial
// overlaps the faults of a [plan.Plan], which may well harm visitors, and has package judge
// decide whether the deployment told the truth meanwhile. Both run on a rig.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/shingle-proxy/shingle/internal/envoy/envoyproc"
)

type options struct {
	shingle, envoy string
	logs           string
}

func main() {
	if os.Getenv(etcdEnv) != "" {
		runEtcd()
		return
	}
	// Any of these would otherwise end this process, and leave its children running.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // children would inherit an Ignore
	err := run(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "chaos:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) error {
	var o options
	flags := flag.NewFlagSet("chaos", flag.ContinueOnError)
	flags.SetOutput(stderr)
	flags.StringVar(&o.shingle, "shingle", "bin/shingle", "the shingle binary")
	flags.StringVar(&o.envoy, "envoy", "bin/envoy", "the Envoy binary")
	flags.StringVar(&o.logs, "logs", "", "a folder to save every process's log in, and each trial's history")
	names := flags.String("faults", "", "the single faults to run, among "+strings.Join(faultNames(), ",")+" (default all, unless there are trials)")
	seeds := flags.String("seeds", "", "the seeds of random trials to run, such as 7 or 1-30,45")
	scripts := flags.String("scripts", "", "the scripted trials to run, among "+strings.Join(scriptNames(), ","))
	parallel := flags.Uint("parallel", 2, "how many trials run side by side")
	if err := flags.Parse(args); err != nil {
		return err
	}
	chosen, err := chooseFaults(*names)
	if err != nil {
		return err
	}
	plans, err := choosePlans(*scripts, *seeds)
	if err != nil {
		return err
	}
	if len(chosen)+len(plans) == 0 {
		chosen = faults
	}
	o.envoy, err = envoyproc.Find(o.envoy)
	if err != nil {
		return err
	}

	if len(chosen) > 0 {
		err = runRounds(ctx, o, chosen, stdout, stderr)
	}
	if len(plans) > 0 {
		err = errors.Join(err, runTrials(ctx, o, plans, max(1, int(*parallel)), stdout, stderr))
	}
	return err
}

// split returns the items of a flag's list.
func split(list string) []string {
	return strings.FieldsFunc(list, func(r rune) bool { return r == ',' || r == ' ' })
}
