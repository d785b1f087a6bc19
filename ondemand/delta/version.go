package delta

import (
	"strconv"
	"strings"

	"github.com/shingle-proxy/shingle/internal/envoy/render"
	"github.com/shingle-proxy/shingle/internal/model"
)

// A version is all that an Envoy can say about a resource when it reconnects,
// perhaps to another process. The hash tells that process whether to send the
// resource again, and the position whether its own would be a step back.
type version struct {
	hash     render.Hash
	position model.Position
	// mark is what else it could not work out: a name's frequency, a site's or bucket's generation, the miss
	// table's round, that Envoy has been ready, or its instance.
	mark int64
	// note is the same for text: a stub's route table, or the listeners' plan.
	note string
}

// foreignHash stands for content that cannot be told from its version. No resource
// has it, so such content is always replaced or removed.
const foreignHash render.Hash = 1

func (v version) String() string {
	text := strconv.FormatUint(uint64(v.hash), 36)
	if v.position != (model.Position{}) {
		text += "@" + v.position.String()
	}
	if v.mark > 0 {
		text += "~" + strconv.FormatInt(v.mark, 36)
	}
	if v.note != "" {
		text += "|" + v.note
	}
	return text
}

func parseVersion(text string) version {
	text, note, _ := strings.Cut(text, "|")
	text, m, _ := strings.Cut(text, "~")
	h, p, _ := strings.Cut(text, "@")
	hash, err := strconv.ParseUint(h, 36, 64)
	if err != nil || hash == 0 {
		return version{hash: foreignHash}
	}
	position, _ := model.ParsePosition(p)
	mark, _ := strconv.ParseUint(m, 36, 62)
	return version{render.Hash(hash), position, int64(mark), note}
}
