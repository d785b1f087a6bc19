package sitefile

import (
	"fmt"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/shingle-proxy/shingle/internal/util/textutil"
)

// suggest says what may have been meant by a field that desc does not have.
func suggest(desc protoreflect.MessageDescriptor, unknown string) string {
	var names []string
	for i := range desc.Fields().Len() {
		names = append(names, string(desc.Fields().Get(i).Name()))
	}
	return suggestAmong(names, unknown)
}

func suggestAmong(names []string, unknown string) string {
	if nearest := textutil.Nearest(strings.ToLower(unknown), names); nearest != "" {
		return fmt.Sprintf("did you mean %q?", nearest)
	}
	return "the fields here are " + strings.Join(names, ", ")
}
