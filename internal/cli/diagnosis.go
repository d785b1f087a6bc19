package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
)

func checkDomainCommand(r resource[*shinglev1.Domain]) *cobra.Command {
	cmd := r.describe("check", "Ask DNS about a domain now, and show what is wrong and which records to set")
	return r.command(cmd, func(ctx context.Context, name string) error {
		d, err := shinglev1.NewDomainServiceClient(r).CheckDomain(ctx, &shinglev1.CheckDomainRequest{Name: name})
		if err != nil {
			return err
		}
		if r.output == formatJSON {
			return printJSON(r.env.Stdout, d)
		}
		details := []detail{fact("Domain", d.GetHostname()), fact("State", word(d.GetState())), fact("Proof", word(d.GetProof()))}
		if len(d.GetProblems()) == 0 {
			details = append(details, fact("Problems", "none"))
		}
		if err := printFacts(r.env.Stdout, details); err != nil {
			return err
		}
		for _, p := range d.GetProblems() {
			if err := printProblem(r.env.Stdout, p); err != nil {
				return err
			}
		}
		return printRecords(r.env.Stdout, d)
	})
}

func printProblem(w io.Writer, p *shinglev1.Problem) error {
	if _, err := fmt.Fprintln(w); err != nil {
		return err
	}
	return printFacts(w, []detail{
		fact("Problem", word(p.GetCode()), p.GetMessage()),
		fact("Who acts", word(p.GetActor())),
		fact("Expected", recordLines(p.GetExpected())...),
		fact("Seen", recordLines(p.GetSeen())...),
		fact("Since", timestamp(p.GetStartTime())),
		fact("Next check", timestamp(p.GetNextCheckTime())),
		fact("Estimate", timestamp(p.GetEstimateTime())),
	})
}

// printRecords prints the records to set for d, if there are any, after an empty line.
func printRecords(w io.Writer, d *shinglev1.Domain) error {
	if len(d.GetDnsRecords()) == 0 {
		return nil
	}
	if _, err := fmt.Fprintln(w); err != nil {
		return err
	}
	t := newTable(w)
	t.add("DNS RECORD", "TYPE", "VALUE", "FOR")
	for _, r := range d.GetDnsRecords() {
		purpose := word(r.GetPurpose())
		if r.GetOptional() {
			purpose += " (optional)"
		}
		t.add(r.GetName(), r.GetType(), r.GetValue(), purpose)
	}
	return t.flush()
}

func recordLines(records []*shinglev1.DnsRecord) (lines []string) {
	for _, r := range records {
		lines = append(lines, r.GetName()+" "+r.GetType()+" "+r.GetValue())
	}
	return lines
}

// problemsFact has a line for each problem of a domain or a site.
func problemsFact(d interface{ GetProblems() []*shinglev1.Problem }) detail {
	problems := fact("Problems")
	for _, p := range d.GetProblems() {
		problems.lines = append(problems.lines, word(p.GetCode())+": "+p.GetMessage())
	}
	return problems
}

// awaitsProof reports whether d is a pending claim that DNS may yet verify.
func awaitsProof(d *shinglev1.Domain) bool {
	return d.GetState() == shinglev1.Domain_PENDING_VERIFICATION && len(d.GetDnsRecords()) > 0 &&
		!slices.ContainsFunc(d.GetProblems(), func(p *shinglev1.Problem) bool { return p.GetCode() == shinglev1.Problem_VOUCHING_REQUIRED })
}

// heldUp says what d lacks, and the first reason that is known.
func heldUp(d *shinglev1.Domain, lack string) error {
	if problems := d.GetProblems(); len(problems) > 0 {
		lack += ": " + problems[0].GetMessage()
	}
	return errors.New(lack)
}
