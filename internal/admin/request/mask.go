package request

import (
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/shingle-proxy/shingle/internal/admin/apierr"
	"github.com/shingle-proxy/shingle/internal/admin/fieldmask"
)

// Mask reads the paths of an update_mask, whose new values are in m.
func (c *Checker) Mask(paths []string, m protoreflect.Message) fieldmask.Mask {
	return c.MaskAt("update_mask.paths", paths, m)
}

// MaskAt is [Checker.Mask] for paths that a request has in another field.
func (c *Checker) MaskAt(list string, paths []string, m protoreflect.Message) fieldmask.Mask {
	parsed, bad := fieldmask.Parse(paths, m)
	for _, i := range bad {
		c.Invalid(apierr.AtIndex(list, i), "%s has no field %.64q that a mask can name; lists, and maps other than metadata, change as a whole",
			m.Descriptor().Name(), paths[i])
	}
	return parsed
}
