package sitefile

import (
	"fmt"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"
)

// suggest says what may have been meant by a field that desc does not have.
func suggest(desc protoreflect.MessageDescriptor, unknown string) string {
	var names []string
	nearest, least := "", 3 // no more than two slips
	for i := range desc.Fields().Len() {
		name := string(desc.Fields().Get(i).Name())
		names = append(names, name)
		if d := distance(strings.ToLower(unknown), name); d < least {
			nearest, least = name, d
		}
	}
	if nearest != "" {
		return fmt.Sprintf("did you mean %q?", nearest)
	}
	return "the fields here are " + strings.Join(names, ", ")
}

// distance returns how many bytes must be added, removed or replaced to turn a into b.
func distance(a, b string) int {
	row := make([]int, len(b)+1) // from a[:i] to each prefix of b
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0]++
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
