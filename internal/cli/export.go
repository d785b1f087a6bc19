package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/cli/apply"
	"github.com/shingle-proxy/shingle/internal/cli/transfer"
	"github.com/shingle-proxy/shingle/internal/model"
)

func exportCommand(c *client) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "export [FILE]",
		Short: "Write tenants, sites and domains as a file that import or apply reads",
		Example: `  shingle export domains.csv
  shingle export --tenant acme --format jsonl
  shingle export everything.jsonl --private-keys
  shingle export platform.yaml --manager platform`,
		Args: optionalArgument,
	}
	var options transfer.ExportOptions
	var format, manager string
	addTenant(c, cmd, &options.Parent, "only this `tenant`, with its sites and domains")
	addChoice(cmd, cmd.Flags(), &format, "format", "", "the `format`, if not the one that FILE's name says", "csv", "jsonl", formatYAML)
	cmd.Flags().Var(managerFlag(&manager), "manager", "for YAML, which apply reads: the `name` of the file's manager (default the tenant, else deployment)")
	cmd.Flags().BoolVar(&options.PrivateKeys, "private-keys", false, "include certificates and their private keys, unencrypted")
	cmd.RunE = c.run(func(ctx context.Context, path string) error {
		if path == stdinPath {
			path = ""
		}
		extension := strings.ToLower(filepath.Ext(path))
		if slices.Contains([]string{".xlsx", ".xls", ".ods"}, extension) {
			return usagef("%s: an export is no workbook; name the file .csv, which a spreadsheet opens", path)
		}
		named := slices.Contains([]string{".jsonl", ".ndjson", ".json"}, extension)
		options.JSONLines = format == "jsonl" || format == "" && (named || path == "" && c.output == formatJSON)
		options.Parent = cmp.Or(options.Parent, anyTenant)
		api := &patientClient{client: c}
		forApply := format == formatYAML || format == "" && (extension == ".yaml" || extension == ".yml")
		switch {
		case forApply && options.PrivateKeys:
			return usagef("--private-keys is not for YAML, as apply takes no certificates; export those as .jsonl")
		case forApply:
			return c.export(path, false, func(w io.Writer, o transfer.Observer) (transfer.Exported, error) {
				return apply.Export(ctx, api, w, options.Parent, cmp.Or(manager, strings.Trim(short(options.Parent), "-"), model.DeploymentName), o)
			})
		case manager != "":
			return misuse(cmd, errors.New("--manager is only for YAML"))
		}
		return c.export(path, options.PrivateKeys, func(w io.Writer, o transfer.Observer) (transfer.Exported, error) {
			return transfer.Export(ctx, shinglev1.NewTransferServiceClient(api), w, options, o)
		})
	})
	return c.withFlags(cmd)
}

// errGaps keeps an export that lacks records from replacing a file, which may have their last copies.
var errGaps = errors.New("the export is not whole")

// export writes to standard output if path is empty.
func (c *client) export(path string, secret bool, fill func(io.Writer, transfer.Observer) (transfer.Exported, error)) (err error) {
	report := c.newReport(0)
	var n transfer.Exported
	write := func(w io.Writer) (err error) {
		defer report.end()
		n, err = fill(w, report)
		if old, absent := os.Stat(path); err == nil && n.Failed > 0 && absent == nil && old.Mode().IsRegular() {
			return errGaps
		}
		return err
	}
	if path == "" {
		mode := modeOf(c.stdoutFile())
		report.asJSON, report.terminal = false, report.terminal && mode&fs.ModeCharDevice == 0
		if file, ok := c.stdoutFile().(*os.File); ok && mode.IsRegular() && secret {
			if err := file.Chmod(transfer.SecretMode); err != nil {
				return fmt.Errorf("keep the keys from other users: %w", err)
			}
		}
		err = write(c.env.Stdout)
	} else if err = transfer.WriteFile(path, secret, write); err == nil || errors.Is(err, errGaps) {
		err = cmp.Or(report.summarizeExport(n), err)
	} else if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = fmt.Errorf("write %s: %w", path, pathErr.Err)
	}
	switch {
	case errors.Is(err, errGaps):
		return exitError{fmt.Errorf("%d records could not be read, so %s is left as it was; to export the others, name a new file", n.Failed, path), exitPartial}
	case err == nil && n.Failed > 0:
		return exitError{fmt.Errorf("%d records could not be read, and are left out", n.Failed), exitPartial}
	}
	return err
}

func (r *report) summarizeExport(n transfer.Exported) error {
	if r.asJSON {
		return closeJSON(r, n)
	}
	return printFacts(r.c.env.Stdout, []detail{
		fact("Tenants", fmt.Sprint(n.Tenants)),
		fact("Sites", fmt.Sprint(n.Sites)),
		fact("Domains", fmt.Sprint(n.Domains)),
		fact("Private keys", fmt.Sprint(n.PrivateKeys)),
	})
}
