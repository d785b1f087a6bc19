package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/pflag"
	"golang.org/x/term"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/util/textutil"
)

func withYes(w *write, flags *pflag.FlagSet) {
	flags.BoolVar(&w.confirmed, "yes", false, "with --force at a terminal, do not ask first")
}

// confirmErasure has a person type the id of a tenant that is to be deleted by force. A script
// is not asked, and nor is anyone twice.
func (c *client) confirmErasure(ctx context.Context, name string, w *write) error {
	file, ok := c.env.Stdin.(interface{ Fd() uintptr })
	if !w.force || w.dryRun || w.confirmed || !ok || !term.IsTerminal(int(file.Fd())) {
		return nil
	}
	t, err := shinglev1.NewTenantServiceClient(c).DeleteTenant(ctx, &shinglev1.DeleteTenantRequest{
		Name: name, Etag: w.etag, AllowMissing: w.ignoreMissing, Force: true, ValidateOnly: true,
	})
	if err != nil || t.GetName() == "" {
		return err
	}
	id := short(t.GetName())
	fmt.Fprintf(c.env.Stderr, "This erases tenant %s with its %s and %s, its deleted domains and all their keys. Nothing can be restored.\nType %s to go on: ",
		id, textutil.Count(t.GetSiteCount(), "site"), textutil.Count(t.GetDomainCount(), "domain"), id)
	answer := make(chan string, 1)
	go func() { // a read of a terminal cannot be stopped
		line, _ := bufio.NewReader(c.env.Stdin).ReadString('\n')
		answer <- strings.TrimSpace(line)
	}()
	select {
	case line := <-answer:
		w.confirmed = line == id
		if !w.confirmed {
			return errors.New("that is not the tenant's id, so nothing was deleted")
		}
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
