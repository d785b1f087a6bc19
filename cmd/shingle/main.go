// Command shingle is Shingle's server and its command-line client.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/shingle-proxy/shingle/internal/cli"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	os.Exit(run(ctx, os.Args[1:], cli.Env{Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr, Getenv: os.Getenv}))
}

func run(ctx context.Context, args []string, env cli.Env) int {
	return cli.Run(ctx, args, env, devCommand(), shardCommand(), routerCommand(), storeCommand(), pkiCommand(), envoyCommand(env.Getenv), versionCommand())
}
