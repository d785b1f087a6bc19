package cli

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/fieldmaskpb"
)

// A binding says that a flag gives a field its value.
type binding struct{ flag, field string }

// settings are the flags that replace a field of a resource. Of those that cover
// a field, the more particular comes first.
var settings = []binding{
	{"display-name", "display_name"},
	{"origin", "config.origins"},
	{"file", "config"},
	{"shared", "shared"},
	{"allow-origins", "allowed_origin_ranges"},
	{"site", "site"},
	{"redirect-status", "redirect.status"},
	{"redirect-hsts", "redirect.hsts"},
	{"redirect", "redirect.hostname"},
	{"verified", "vouched"},
	{"certificate-only", "certificate_only"},
	{"key", "certificate_upload.private_key_pem"},
	{"cert", "certificate_upload"},
	{"hand-over", "hand_over"},
	{"managed-certificate", "certificate_upload"},
	{"url", "url"},
	{"events", "event_types"},
	{"disabled", "disabled"},
}

// options are the other flags that the API may find fault with.
var options = []binding{
	{"metadata", "metadata"},
	{"metadata", "update_mask"}, // of which only the keys are the person's
	{"remove-metadata", "update_mask"},
	{"tenant", "parent"},
	{"tenant", "tenant"},
	{"redirect", "redirect"},
	{"status", "suspended_status"},
	{"to", "version"},
	{"role", "role"},
	{"ttl", "ttl"},
	{"per-hour", "per_hour"},
	{"directory", "directory"},
	{"key", "private_key_pem"},
	{"caddy", "private_key_pem"},
	{"etag", "etag"},
	{"request-id", "request_id"},
	{"filter", "filter"},
	{"site", "destination_site"},
	{"to-tenant", "destination_tenant"},
	{"dns-label", "dns_label"},
	{"delegation-uid", "delegation_uid"},
	{"resource", "resource"},
	{"after", "after"},
	{"id", "webhook_id"},
	{"overlap", "overlap"},
}

// updateMask names the fields whose flags were given, and more.
func updateMask(cmd *cobra.Command, more ...string) (*fieldmaskpb.FieldMask, error) {
	mask := &fieldmaskpb.FieldMask{Paths: more}
	for _, s := range settings {
		if cmd.Flags().Changed(s.flag) {
			mask.Paths = append(mask.Paths, s.field)
		}
	}
	if len(mask.GetPaths()) == 0 {
		return nil, misuse(cmd, errors.New("nothing to change"))
	}
	mask.Normalize()
	return mask, nil
}

// fieldLabel names a field of cmd's request as the person knows it: by its flag,
// its argument or its place in the site file.
func fieldLabel(cmd *cobra.Command, path string) string {
	noun := cmd.Parent().Name()
	field := strings.TrimPrefix(path, noun+".")
	if field == "name" || field == noun+"_id" {
		return noun + " name"
	}
	label := path
	for _, b := range slices.Concat(settings, options) {
		flag := cmd.Flag(b.flag)
		switch {
		case flag == nil || !covers(b.field, field):
		case flag.Changed && b.flag == "file":
			within := simpleKey.ReplaceAllString(strings.TrimPrefix(field, b.field), ".$1")
			return fileLabel(flag.Value.String()) + strings.Replace(within, ".", ": ", 1)
		case flag.Changed:
			return "--" + b.flag
		case label == path: // the fault may be that the flag is missing
			label = "--" + b.flag
		}
	}
	return label
}

// simpleKey matches the API's ["key"] where a site file's errors have .key.
var simpleKey = regexp.MustCompile(`\["([\w-]+)"\]`)

// covers reports whether path is field, or something within it.
func covers(field, path string) bool {
	return path == field || strings.HasPrefix(path, field+".") || strings.HasPrefix(path, field+"[")
}
