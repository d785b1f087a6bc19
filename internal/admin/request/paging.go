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

// RefusePageToken notes that the page token is not of this list.
func (c *Checker) RefusePageToken() {
	c.Invalid("page_token", "is not from this list; pass the previous page's next_page_token, with the same parent and filter")
}

// PageTokens ties cursors to one list. That catches mistakes, and need do no more:
// the store keeps any cursor within the list that it is given to.
type PageTokens [8]byte

// NewPageTokens returns those of the list of one kind, tenant and filter.
func NewPageTokens(kind, tenant, filter string) PageTokens {
	sum := sha256.Sum256(fmt.Appendf(nil, "%s %s %s", kind, tenant, filter))
	return PageTokens(sum[:])
}

// Encode returns the page token of a cursor.
func (p PageTokens) Encode(cursor string) string {
	return base64.RawURLEncoding.EncodeToString(append(p[:], cursor...))
}

// Decode is the inverse of Encode. It reports false for a token of another list.
func (p PageTokens) Decode(token string) (cursor string, ok bool) {
	raw, err := base64.RawURLEncoding.DecodeString(token)
	raw, ok = bytes.CutPrefix(raw, p[:])
	return string(raw), token == "" || err == nil && ok
}
