package cli

import (
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/fieldmaskpb"
)

// A binding says that a flag gives a field its value.
type binding struct{ flag, field string }

// settings are the flags that change a resource. Of those that cover a field, the
// more particular comes first.
var settings = []binding{
	{"display-name", "display_name"},
	{"metadata", "metadata"},
	{"remove-metadata", "metadata"},
	{"origin", "config"},
	{"file", "config"},
	{"shared", "shared"},
	{"site", "site"},
	{"verified", "vouched"},
	{"certificate-only", "certificate_only"},
	{"key", "certificate_upload.private_key_pem"},
	{"cert", "certificate_upload"},
	{"managed-certificate", "certificate_upload"},
}

// options are the other flags that the API may find fault with.
var options = []binding{
	{"tenant", "parent"},
	{"tenant", "tenant"},
	{"role", "role"},
	{"ttl", "ttl"},
	{"etag", "etag"},
	{"request-id", "request_id"},
	{"filter", "filter"},
}

// updateMask names the fields whose flags were given.
func updateMask(cmd *cobra.Command) (*fieldmaskpb.FieldMask, error) {
	mask := new(fieldmaskpb.FieldMask)
	for _, s := range settings {
		if cmd.Flags().Changed(s.flag) {
			field, _, _ := strings.Cut(s.field, ".")
			mask.Paths = append(mask.Paths, field)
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
		rest, ok := strings.CutPrefix(field, b.field)
		switch {
		case flag == nil || !ok || (rest != "" && rest[0] != '.' && rest[0] != '['):
		case !flag.Changed && label == path: // the fault may be that it is missing
			label = "--" + b.flag
		case !flag.Changed:
		case b.flag == "file":
			return fileLabel(flag.Value.String()) + strings.Replace(rest, ".", ": ", 1)
		default:
			return "--" + b.flag
		}
	}
	return label
}
