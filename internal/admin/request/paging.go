package request

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
)

// The sizes of a page.
const (
	defaultPageSize = 100
	MaxPageSize     = 1000
)

// PageSize returns how many records a page is to have.
func (c *Checker) PageSize(asked int32) int {
	if asked < 0 {
		c.Invalid("page_size", "must not be negative; leave it unset for %d", defaultPageSize)
	}
	return int(min(cmp.Or(asked, defaultPageSize), MaxPageSize))
}

func (c *Checker) RefusePageToken() {
	c.Invalid("page_token", "is not from this list; pass the previous page's next_page_token, with the same parent and filter")
}

// pageTokens ties cursors to one list. That catches mistakes, and need do no more:
// the store keeps any cursor within the list that it is given to.
type pageTokens [8]byte

func NewPageTokens(kind, tenant, filter string) pageTokens {
	sum := sha256.Sum256(fmt.Appendf(nil, "%s %s %s", kind, tenant, filter))
	return pageTokens(sum[:])
}

func (p pageTokens) Encode(cursor string) string {
	return base64.RawURLEncoding.EncodeToString(append(p[:], cursor...))
}

func (p pageTokens) Decode(token string) (cursor string, ok bool) {
	raw, err := base64.RawURLEncoding.DecodeString(token)
	raw, ok = bytes.CutPrefix(raw, p[:])
	return string(raw), token == "" || err == nil && ok
}
