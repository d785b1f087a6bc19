package ondemand

import (
	"strconv"
	"strings"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/render"
)

// A version is all that an Envoy can say about a resource when it reconnects,
// perhaps to another process. The hash tells that process whether to send the
// resource again, and the position whether its own would be a step back.
type version struct {
	hash     render.Hash
	position model.Position
	heat     uint8 // which it would otherwise have to find out again, at a fetch for each name
}

// foreignHash stands for content that cannot be told from its version. No resource
// has it, so such content is always replaced or removed.
const foreignHash render.Hash = 1

func (v version) String() string {
	text := strconv.FormatUint(uint64(v.hash), 36)
	if v.position != (model.Position{}) {
		text += "@" + v.position.String()
	}
	if v.heat > 0 {
		text += "~" + strconv.Itoa(int(v.heat))
	}
	return text
}

func parseVersion(text string) version {
	text, warmth, _ := strings.Cut(text, "~")
	h, p, _ := strings.Cut(text, "@")
	hash, err := strconv.ParseUint(h, 36, 64)
	if err != nil || hash == 0 {
		return version{hash: foreignHash}
	}
	position, _ := model.ParsePosition(p)
	heat, _ := strconv.ParseUint(warmth, 10, 8)
	return version{render.Hash(hash), position, uint8(heat)}
}

// marked returns a position that carries a number to the next stream. A table follows no
// record, so it has no other use for one.
func marked(n int64) model.Position { return model.Position{Revision: n} }

func (v version) mark() int64 { return v.position.Revision }
