package hostname

import (
	"unicode"

	"golang.org/x/text/unicode/norm"
)

// Before Go 1.27, package idna has the table of Unicode 15.0. UTS 46 has since changed what
// it does with these characters, and browsers have followed.
var (
	// nowLowered were refused, but for "ẞ", which became "ss" and so gave another domain.
	nowLowered = &unicode.RangeTable{R16: []unicode.Range16{
		{Lo: 0x04c0, Hi: 0x04c0, Stride: 1}, // the Cyrillic palochka
		{Lo: 0x10a0, Hi: 0x10c5, Stride: 1}, // Georgian capitals
		{Lo: 0x1e9e, Hi: 0x1e9e, Stride: 1},
		{Lo: 0x2132, Hi: 0x2132, Stride: 1},
		{Lo: 0x2183, Hi: 0x2183, Stride: 1},
	}}
	// nowIgnored are invisible.
	nowIgnored = &unicode.RangeTable{
		R16: []unicode.Range16{
			{Lo: 0x115f, Hi: 0x1160, Stride: 1},
			{Lo: 0x17b4, Hi: 0x17b5, Stride: 1},
			{Lo: 0x180e, Hi: 0x180e, Stride: 1},
			{Lo: 0x2061, Hi: 0x2063, Stride: 1},
			{Lo: 0x206a, Hi: 0x206f, Stride: 1},
			{Lo: 0x3164, Hi: 0x3164, Stride: 1},
			{Lo: 0xffa0, Hi: 0xffa0, Stride: 1},
		},
		R32: []unicode.Range32{{Lo: 0x1d173, Hi: 0x1d17a, Stride: 1}},
	}
)

// revised maps r as UTS 46 of Unicode 17 does, where package idna may differ. It is for [strings.Map].
func revised(r rune) rune {
	switch {
	case unicode.Is(nowLowered, r):
		return unicode.ToLower(r)
	case unicode.Is(nowIgnored, r):
		return -1
	case 0x2f800 <= r && r <= 0x2fa1d: // compatibility ideographs, of which five were refused
		return []rune(norm.NFC.String(string(r)))[0]
	}
	return r
}
