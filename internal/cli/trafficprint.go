package cli

import (
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/cli/sheet"
)

// A usageRow is one step of a series, one of a ranking, or the total.
type usageRow struct {
	labels  []string
	figures *shinglev1.Figures
}

// usageRows returns the rows that a request has asked for, and the headings of their labels.
func usageRows(req *shinglev1.GetUsageRequest, usage *shinglev1.Usage) (headings []string, rows []usageRow) {
	switch {
	case req.GetStep() != 0:
		for _, s := range usage.GetSeries() {
			rows = append(rows, usageRow{[]string{timestamp(s.GetStartTime())}, s.GetFigures()})
		}
		return []string{"start_time"}, rows
	case req.GetGroupBy() != 0:
		headings = []string{"tenant", "tenant_uid"}
		if req.GetGroupBy() == shinglev1.GetUsageRequest_DOMAIN {
			headings = append(headings, "domain")
		}
		for _, r := range usage.GetTop() {
			rows = append(rows, usageRow{[]string{short(r.GetTenant()), r.GetTenantUid(), r.GetHostname()}[:len(headings)], r.GetFigures()})
		}
		return headings, rows
	}
	return []string{"start_time", "end_time"}, []usageRow{{[]string{timestamp(usage.GetStartTime()), timestamp(usage.GetEndTime())}, usage.GetTotal()}}
}

func (c *client) printUsage(req *shinglev1.GetUsageRequest, usage *shinglev1.Usage) error {
	headings, rows := usageRows(req, usage)
	switch {
	case c.output == formatJSON:
		return printJSON(c.env.Stdout, usage)
	case c.output == formatTable && req.GetStep() == 0 && req.GetGroupBy() == 0:
		return printFacts(c.env.Stdout, totalDetails(usage))
	}
	defer c.notef("period: %s", describePeriod(usage))
	if c.output == formatCSV {
		_, err := c.env.Stdout.Write(usageCSV(headings, rows))
		return err
	}
	t := newTable(c.env.Stdout)
	t.add(append(strings.Fields(strings.ToUpper(strings.Join(headings, " "))), "REQUESTS", "IN", "OUT", "4XX", "5XX", "REFUSED", "ORIGIN_FAILED")...)
	for _, r := range rows {
		f := r.figures
		t.add(append(r.labels, fmt.Sprint(f.GetRequests()), bytesText(f.GetBytesIn()), bytesText(f.GetBytesOut()), fmt.Sprint(f.GetStatus_4Xx()),
			fmt.Sprint(f.GetStatus_5Xx()), fmt.Sprint(f.GetRefused()),
			fmt.Sprint(f.GetOriginRefused()+f.GetOriginTimeout()+f.GetOriginTls()+f.GetOriginDns()+f.GetOriginReset()))...)
	}
	return t.flush()
}

// usageCSV has every figure. No id, hostname or time starts as a spreadsheet's formula does.
func usageCSV(headings []string, rows []usageRow) []byte {
	fields := new(shinglev1.Figures).ProtoReflect().Descriptor().Fields()
	for i := range fields.Len() {
		headings = append(headings, fields.Get(i).TextName())
	}
	file := sheet.AppendRow(nil, headings)
	for _, r := range rows {
		for i := range fields.Len() {
			r.labels = append(r.labels, fmt.Sprint(r.figures.ProtoReflect().Get(fields.Get(i)).Int()))
		}
		file = sheet.AppendRow(file, r.labels)
	}
	return file
}

func bytesText(n int64) string { return humanize.Bytes(uint64(n)) }

func describePeriod(usage *shinglev1.Usage) string {
	state := "not yet complete"
	if usage.GetComplete() {
		state = "complete"
	} else if awaited := usage.GetWaitingFor(); len(awaited) > 0 {
		state = "waiting for " + strings.Join(awaited, ", ")
	}
	if usage.GetRounded() {
		state = "rounded to what is kept, " + state
	}
	return fmt.Sprintf("%s to %s, %s", timestamp(usage.GetStartTime()), timestamp(usage.GetEndTime()), state)
}

func totalDetails(usage *shinglev1.Usage) []detail {
	f := usage.GetTotal()
	details := []detail{
		fact("Period", describePeriod(usage)),
		fact("Requests", fmt.Sprint(f.GetRequests())),
		fact("Bytes", fmt.Sprintf("%s in, %s out", bytesText(f.GetBytesIn()), bytesText(f.GetBytesOut()))),
		fact("Statuses", fmt.Sprintf("2xx: %d, 3xx: %d, 4xx: %d, 5xx: %d", f.GetStatus_2Xx(), f.GetStatus_3Xx(), f.GetStatus_4Xx(), f.GetStatus_5Xx())),
		fact("Refused", fmt.Sprint(f.GetRefused())),
		fact("Origin failures", fmt.Sprintf("refused: %d, timeout: %d, TLS: %d, DNS: %d, reset: %d",
			f.GetOriginRefused(), f.GetOriginTimeout(), f.GetOriginTls(), f.GetOriginDns(), f.GetOriginReset())),
		fact("Failed handshakes", number(f.GetFailedHandshakes())),
		fact("Unknown names", number(f.GetUnknownNames())),
	}
	if f.GetLatencyP99Ms() > 0 {
		details = append(details, fact("Latency", fmt.Sprintf("p50: %d ms, p95: %d ms, p99: %d ms", f.GetLatencyP50Ms(), f.GetLatencyP95Ms(), f.GetLatencyP99Ms())))
	}
	if lost := f.GetRequests() - f.GetDetailedRequests(); lost > 0 {
		details = append(details, fact("Without details", fmt.Sprintf("%d of the requests are in no status, failure or domain", lost)))
	}
	return details
}
