// Command shingle is Shingle's server and its command-line client.
package main

import (
	"context"
	"os"
	"os/signal"
	"runtime"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/shingle-proxy/shingle/internal/cli"
	"github.com/shingle-proxy/shingle/internal/cli/settings"
	"github.com/shingle-proxy/shingle/internal/util/reexec"
)

// The main thread is kept for [reexec.Main].
func init() { runtime.LockOSThread() }

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	reexec.Main(func() int {
		return run(ctx, os.Args[1:], cli.Env{Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr, Getenv: os.Getenv})
	})
}

func run(ctx context.Context, args []string, env cli.Env) int {
	return cli.Run(ctx, args, env, ownCommands(env)...)
}

// ownCommands returns the commands that are no clients of the admin API.
func ownCommands(env cli.Env) []*cobra.Command {
	commands := settings.Commands{
		Servers: []*cobra.Command{devCommand(), standaloneCommand(), shardCommand(), routerCommand(), trialEtcdCommand()},
		Tools:   []*cobra.Command{storeCommand(), pkiCommand(), envoyCommand(env.Getenv)},
	}
	return append(commands.Bind(env.Getenv), versionCommand())
}
