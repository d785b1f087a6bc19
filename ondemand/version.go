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
}

// foreignHash stands for content that cannot be told from its version. No resource
// has it, so such content is always replaced or removed.
const foreignHash render.Hash = 1

func (v version) String() string {
	text := strconv.FormatUint(uint64(v.hash), 36)
	if v.position != (model.Position{}) {
		text += "@" + v.position.String()
	}
	return text
}

func parseVersion(text string) version {
	h, p, _ := strings.Cut(text, "@")
	hash, err := strconv.ParseUint(h, 36, 64)
	if err != nil || hash == 0 {
		return version{hash: foreignHash}
	}
	position, _ := model.ParsePosition(p)
	return version{render.Hash(hash), position}
}

// marked returns a position that carries a number to the next stream. A table follows no
// record, so it has no other use for one.
func marked(n int64) model.Position { return model.Position{Revision: n} }

func (v version) mark() int64 { return v.position.Revision }
