package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"

	"github.com/shingle-proxy/shingle/internal/model"
)

// A target holds the flags that say whose policy or redirects a command is about.
type target struct {
	cmd                  *cobra.Command
	tenant, site, domain string
	deployment           bool
}

// addTarget adds those for a site or a domain, and if wide, for a tenant or the deployment.
func addTarget(c *client, cmd *cobra.Command, wide bool) *target {
	t := &target{cmd: cmd}
	cmd.Flags().Var(textFlag(&t.domain), "domain", "those of the domain with this `hostname`")
	cmd.Flags().Var(parsedFlag[string]{&t.site, siteName}, "site", "those of this site, as `TENANT/SITE`")
	completeFlag(cmd, "site", sites(c).complete)
	if !wide {
		addTenant(c, cmd, &t.tenant, "the `tenant` of --domain, if several claim it")
		return t
	}
	addTenant(c, cmd, &t.tenant, "those of this `tenant`; beside --domain, that domain's tenant")
	cmd.Flags().BoolVar(&t.deployment, "deployment", false, "those of the whole deployment")
	return t
}

// name returns the resource's name in the API.
func (t *target) name() (string, error) {
	wide := t.cmd.Flags().Lookup("deployment") != nil
	switch given := [4]bool{t.domain != "", t.site != "", t.tenant != "" && t.domain == "", t.deployment}; {
	case given == [4]bool{0: true}:
		return domainName(t.domain, t.tenant)
	case given == [4]bool{1: true}:
		return t.site, nil
	case given == [4]bool{2: true} && wide:
		return t.tenant, nil
	case given == [4]bool{3: true}:
		return model.DeploymentName, nil
	case wide:
		return "", misuse(t.cmd, errors.New("give one of --domain, --site, --tenant and --deployment"))
	}
	return "", misuse(t.cmd, errors.New("give either --domain or --site"))
}

// finishRules waits for the write that returned m, if asked to, and says what it has done.
func (c *client) finishRules(ctx context.Context, w *write, m proto.Message, done string) error {
	waitErr := c.await(ctx, w, m)
	c.noteDryRun(w)
	if c.output == formatJSON {
		return cmp.Or(printJSON(c.env.Stdout, m), waitErr)
	}
	_, err := fmt.Fprintln(c.env.Stdout, printable(done))
	return cmp.Or(err, waitErr)
}

// describeTarget returns a resource's name as it reads in a sentence.
func describeTarget(name string) string {
	switch {
	case name == model.DeploymentName:
		return "the deployment"
	case strings.Contains(name, "/domains/"):
		return "domain " + short(name)
	case strings.Contains(name, "/sites/"):
		return "site " + short(name)
	}
	return "tenant " + short(name)
}
