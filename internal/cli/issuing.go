package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/certs"
	"github.com/shingle-proxy/shingle/internal/util/textutil"
)

func issuingCommand(c *client) *cobra.Command {
	api := shinglev1.NewIssuingServiceClient(c)
	return c.group("issuing", "Steer the ordering of certificates by ACME",
		c.issuingAction("status", "Show what waits and until when, what fails, and each CA", "", func(ctx context.Context, _ *cobra.Command) (*shinglev1.Issuing, error) {
			return api.GetIssuing(ctx, new(shinglev1.GetIssuingRequest))
		}),
		c.issuingAction("pause", "Stop new orders, renewals too", "", func(ctx context.Context, _ *cobra.Command) (*shinglev1.Issuing, error) {
			return api.PauseIssuing(ctx, new(shinglev1.PauseIssuingRequest))
		}),
		c.issuingAction("resume", "End a pause", "", func(ctx context.Context, _ *cobra.Command) (*shinglev1.Issuing, error) {
			return api.ResumeIssuing(ctx, new(shinglev1.ResumeIssuingRequest))
		}),
		reissueCommand(c, api),
		importAccountCommand(c, api),
		revokeCertificatesCommand(c),
	)
}

// issuingAction returns a command that makes a call, and prints how issuing then stands.
func (c *client) issuingAction(use, short, exampleFlags string, call func(context.Context, *cobra.Command) (*shinglev1.Issuing, error)) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short, Example: "  shingle issuing " + use + exampleFlags, ValidArgsFunction: cobra.NoFileCompletions}
	cmd.RunE = c.run(func(ctx context.Context, _ string) error {
		m, err := call(ctx, cmd)
		switch {
		case err != nil:
			return err
		case c.output == formatJSON:
			return printJSON(c.env.Stdout, m)
		}
		return printFacts(c.env.Stdout, issuingFacts(m))
	})
	return cmd
}

func reissueCommand(c *client, api shinglev1.IssuingServiceClient) *cobra.Command {
	var req shinglev1.StartReissueRequest
	var cancel bool
	cmd := c.issuingAction("reissue", "Replace every managed certificate, at a steady pace", " --per-hour 600", func(ctx context.Context, cmd *cobra.Command) (*shinglev1.Issuing, error) {
		switch {
		case cancel == (req.GetPerHour() > 0):
			return nil, misuse(cmd, errors.New("give either --per-hour or --cancel"))
		case cancel:
			return api.CancelReissue(ctx, new(shinglev1.CancelReissueRequest))
		}
		return api.StartReissue(ctx, &req)
	})
	cmd.Flags().Var(countFlag(&req.PerHour), "per-hour", "the most orders to place in an hour, as a `number`")
	cmd.Flags().BoolVar(&cancel, "cancel", false, "stop the reissue that is under way")
	return cmd
}

func importAccountCommand(c *client, api shinglev1.IssuingServiceClient) *cobra.Command {
	var req shinglev1.ImportAcmeAccountRequest
	var keyFile, caddyDir string
	const example = " --directory https://acme-v02.api.letsencrypt.org/directory --key account.pem"
	cmd := c.issuingAction("import-account", "Place orders with an account that the CA already has", example, func(ctx context.Context, cmd *cobra.Command) (_ *shinglev1.Issuing, err error) {
		if req.GetDirectory() == "" || (keyFile == "") == (caddyDir == "") {
			return nil, misuse(cmd, errors.New("give --directory, and either --key or --caddy"))
		}
		if caddyDir != "" {
			keyFile, err = c.caddyKeyFile(ctx, caddyDir, req.GetDirectory())
			if err != nil {
				return nil, err
			}
		}
		req.PrivateKeyPem, err = parseFile(ctx, c, keyFile, certs.Text)
		if err != nil {
			return nil, err
		}
		return api.ImportAcmeAccount(ctx, &req)
	})
	cmd.Flags().Var(textFlag(&req.Directory), "directory", "the `URL` of the CA's directory, as the shards are given it")
	cmd.Flags().Var(textFlag(&keyFile), "key", "the `file` with the account's key")
	cmd.Flags().Var(textFlag(&caddyDir), "caddy", "in place of --key, the account's `folder` in Caddy's data: acme/CA/users/EMAIL")
	return cmd
}

// caddyKeyFile finds the key in a folder that has NAME.key and NAME.json, and checks that
// the account is of the CA that is meant.
func (c *client) caddyKeyFile(ctx context.Context, dir, directory string) (string, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return "", usagef("--caddy: %w", err)
	}
	entries = slices.DeleteFunc(entries, func(e os.DirEntry) bool { return filepath.Ext(e.Name()) != ".key" })
	if len(entries) != 1 {
		return "", usagef("--caddy: %s has %d .key files; give one account's folder, acme/CA/users/EMAIL", dir, len(entries))
	}
	keyFile := filepath.Join(dir, entries[0].Name())
	account, err := parseFile(ctx, c, strings.TrimSuffix(keyFile, "key")+"json", func(data []byte) (*url.URL, error) {
		var account struct{ Location string }
		if json.Unmarshal(data, &account) != nil || account.Location == "" {
			return nil, errors.New("it is not one of Caddy's accounts")
		}
		return url.Parse(account.Location)
	})
	if err != nil {
		return "", err
	}
	if ca, err := url.Parse(directory); err == nil && ca.Host != account.Host {
		return "", usagef("--caddy: the account is at %s, and --directory is at %s", account.Host, ca.Host)
	}
	return keyFile, nil
}

func issuingFacts(m *shinglev1.Issuing) []detail {
	var reissue string
	if r := m.GetReissue(); r != nil {
		reissue = fmt.Sprintf("%d an hour since %s, with %d in line", r.GetPerHour(), timestamp(r.GetStartTime()), m.GetCounts().GetReissuing())
	}
	var accounts []string
	for _, a := range m.GetAccounts() {
		state := "not in use"
		switch {
		case a.GetRefusal() != "":
			state = "refused: " + a.GetRefusal()
		case a.GetCurrent():
			state = "in use"
		}
		accounts = append(accounts, fmt.Sprintf("%s at %s, %s", cmp.Or(a.GetUrl(), "unconfirmed"), a.GetDirectory(), state))
	}
	n := m.GetCounts()
	return []detail{
		fact("Paused", yesNo(m.GetPaused())),
		fact("Problem", m.GetProblem().GetMessage()),
		fact("Until", timestamp(m.GetProblem().GetEstimateTime())),
		fact("Reissue", reissue),
		fact("Waiting", fmt.Sprint(n.GetWaiting())),
		fact("Renewing", fmt.Sprint(n.GetRenewing())),
		fact("Limited", number(n.GetLimited())),
		fact("Backlog ends", describeBacklog(m, time.Now())),
		fact("Awaiting DNS", number(n.GetAwaitingDns())),
		fact("Failing", number(n.GetFailing())),
		fact("Renewal failing", number(n.GetRenewalFailing())),
		fact("Expiring", number(n.GetExpiring())),
		fact("Expired", number(n.GetExpired())),
		fact("Uploads expiring", number(n.GetUploadExpiring())),
		fact("Revoked", number(n.GetRevoked())),
		fact("CAs", describeCAs(m.GetCas())...),
		fact("Accounts", accounts...),
	}
}

func describeBacklog(m *shinglev1.Issuing, now time.Time) string {
	end := m.GetBacklogEndTime()
	if end == nil {
		return ""
	}
	var left string
	switch d := end.AsTime().Sub(now); {
	case d > 48*time.Hour:
		left = textutil.Count(int(math.Round(d.Hours()/24)), "day")
	case d > 2*time.Hour:
		left = textutil.Count(int(math.Round(d.Hours())), "hour")
	default:
		left = textutil.Count(max(int(math.Round(d.Minutes())), 1), "minute")
	}
	return timestamp(end) + ", in about " + left
}

func describeCAs(cas []*shinglev1.CertificateAuthority) (lines []string) {
	for i, ca := range cas {
		state := "no limit on orders"
		switch p := ca.GetProblem(); {
		case p.GetEstimateTime() != nil:
			state = "asks for a wait until " + timestamp(p.GetEstimateTime())
		case p != nil:
			state = "held up: " + p.GetMessage()
		case ca.GetAccount() == "":
			state = "no account yet"
		case ca.OrdersLeft != nil:
			state = textutil.Count(ca.GetOrdersLeft(), "order") + " left for now"
		}
		lines = append(lines, fmt.Sprintf("%d. %s, %s", i+1, ca.GetDirectory(), state), "   "+ca.GetLimits())
	}
	return lines
}
