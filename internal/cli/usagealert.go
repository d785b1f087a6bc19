package cli

import (
	"errors"
	"fmt"
	"math"
	"strconv"

	"github.com/spf13/cobra"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/site/policy"
)

// addUsageAlert adds the flags that fill in that of t. They add the paths of the fields that they set to an update's.
func addUsageAlert(cmd *cobra.Command, t *shinglev1.Tenant, paths *[]string) {
	alert := new(shinglev1.UsageAlert)
	add := func(name, field, usage string, to *int64, parse func(string) (uint64, error)) {
		cmd.Flags().Func(name, usage+" in a month, or off", func(text string) error {
			t.UsageAlert, *paths = alert, append(*paths, "usage_alert."+field)
			if text == "off" {
				return nil
			}
			n, err := parse(text)
			*to = int64(min(n, math.MaxInt64))
			return err
		})
	}
	add("alert-requests", "requests", "record an event at this `number` of requests", &alert.Requests, func(text string) (uint64, error) {
		if n, _ := strconv.ParseUint(text, 10, 63); n > 0 {
			return n, nil
		}
		return 0, errors.New("give a whole number above zero, or off")
	})
	add("alert-bytes-out", "bytes_out", "record an event at this `size`, such as 500GB, of responses", &alert.BytesOut, policy.ParseSize)
}

func describeUsageAlert(alert *shinglev1.UsageAlert) detail {
	d := fact("Usage alert")
	if n := alert.GetRequests(); n > 0 {
		d.lines = append(d.lines, fmt.Sprint(n, " requests in a month"))
	}
	if n := alert.GetBytesOut(); n > 0 {
		d.lines = append(d.lines, bytesText(n)+" out in a month")
	}
	return d
}
