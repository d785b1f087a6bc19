package setuppage

import (
	"encoding/hex"
	"errors"
	"math"
	"regexp"
	"strings"
)

const (
	defaultColor = "#2563eb"
	// minContrast is what WCAG 2 asks of text.
	minContrast = 4.5
)

type rgb [3]byte

var (
	black, white = rgb{}, rgb{255, 255, 255}
	// These are the backgrounds in page.css that are nearest to grey.
	lightPage, darkCard = rgb{0xfa, 0xfa, 0xfa}, rgb{0x16, 0x16, 0x18}

	hexColor = regexp.MustCompile(`^([0-9a-f]{3}){1,2}$`)
)

// ParseColor returns a colour as "#rrggbb". The sign may be left out, as it starts a comment in a shell and in YAML.
func ParseColor(text string) (string, error) {
	d := strings.ToLower(strings.TrimPrefix(strings.TrimSpace(text), "#"))
	if !hexColor.MatchString(d) {
		return "", errors.New("want three or six hexadecimal digits, such as #0a66c2")
	}
	if len(d) == 3 {
		d = string([]byte{d[0], d[0], d[1], d[1], d[2], d[2]})
	}
	return "#" + d, nil
}

// rgbOf takes what [ParseColor] returns.
func rgbOf(color string) (c rgb) {
	channels, _ := hex.DecodeString(strings.TrimPrefix(color, "#"))
	copy(c[:], channels)
	return c
}

func (c rgb) String() string { return "#" + hex.EncodeToString(c[:]) }

// luminance is WCAG 2's relative luminance.
func (c rgb) luminance() (sum float64) {
	for i, weight := range [...]float64{0.2126, 0.7152, 0.0722} {
		if v := float64(c[i]) / 255; v <= 0.04045 {
			sum += weight * v / 12.92
		} else {
			sum += weight * math.Pow((v+0.055)/1.055, 2.4)
		}
	}
	return sum
}

func contrast(a, b rgb) float64 {
	x, y := a.luminance()+0.05, b.luminance()+0.05
	return max(x, y) / min(x, y)
}

// ink returns black or white. One of them has enough contrast with any colour.
func (c rgb) ink() rgb {
	if contrast(c, white) >= minContrast {
		return white
	}
	return black
}

// readableOn returns c, darkened or lightened no more than it takes to be read on a background.
func (c rgb) readableOn(background rgb) rgb {
	shade, limit := c, background.ink()
	for percent := 1; contrast(shade, background) < minContrast; percent++ {
		for i := range shade {
			shade[i] = byte((int(c[i])*(100-percent) + int(limit[i])*percent) / 100)
		}
	}
	return shade
}

// A palette is what a page makes of one colour.
type palette struct {
	// Fill is the colour itself, and Ink is for text on it.
	Fill, Ink rgb
	// Light and Dark are for lines and text in each scheme.
	Light, Dark rgb
}

func paletteOf(c rgb) palette {
	return palette{Fill: c, Ink: c.ink(), Light: c.readableOn(lightPage), Dark: c.readableOn(darkCard)}
}
