// Package textutil handles text on its way from and to people. It decodes their files, suggests
// spellings, and makes text short and safe enough for a message or a log.
package textutil

import (
	"fmt"
	"strings"
)

// Cut returns the start of s, as valid UTF-8 of at most limit bytes.
func Cut(s string, limit int) string { return strings.ToValidUTF8(s[:min(len(s), limit)], "") }

// Clip is [Cut], but ends in "..." if s was too long. limit is at least 3.
func Clip(s string, limit int) string {
	const more = "..."
	if len(s) > limit {
		return Cut(s, limit-len(more)) + more
	}
	return Cut(s, limit)
}

// Count returns such as "1 site" or "2 sites", for a noun whose plural takes an s.
func Count[N int | int32 | int64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
