package bench

import (
	"fmt"
	"html"
	"math"
	"strings"
)

// charts returns them by their files' names.
func (r *benchReport) charts() map[string]chart {
	run := r.Runs[0]
	latency := chart{title: fmt.Sprintf("A cold first request, in ms, with %d domains stored and %d held", r.Options.Stored, r.Options.Held)}
	for _, m := range []struct {
		metric
		label string
	}{{coldP50, "p50"}, {coldP99, "p99"}} {
		for _, c := range sideColumns {
			if value := run.Figures.get(m.metric, c.sideName); !math.IsNaN(value) && c.sideName != smallSide {
				latency.bars = append(latency.bars, bar{c.label + ", " + m.label, value, c.sideName == shardSide || c.sideName == routerSide})
			}
		}
	}
	memory := chart{title: "The most anonymous memory of any shard, in MiB, as the import goes on"}
	for _, g := range run.Growth {
		memory.bars = append(memory.bars, bar{fmt.Sprint("Up to ", g.Stored), g.PeakMiB, true})
	}
	return map[string]chart{"cold.svg": latency, "memory.svg": memory}
}

// A chart has bars that lie flat, and start at zero.
type chart struct {
	title string
	bars  []bar
}

type bar struct {
	label     string
	value     float64
	isShingle bool
}

func (c chart) svg() string {
	const width, left, longest, top, pitch = 680, 170, 440, 44, 26
	var most float64
	for _, b := range c.bars {
		most = max(most, b.value)
	}
	var out strings.Builder
	fmt.Fprintf(&out, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif" font-size="13" fill="#222">`+"\n", width, top+pitch*len(c.bars)+8)
	fmt.Fprintf(&out, `<rect width="100%%" height="100%%" fill="#fff"/><text x="12" y="24" font-weight="bold">%s</text>`+"\n", html.EscapeString(c.title))
	for i, b := range c.bars {
		y, length, colour := top+i*pitch, int(longest*b.value/most), "#aaa"
		if b.isShingle {
			colour = "#2a6fb0"
		}
		fmt.Fprintf(&out, `<text x="%d" y="%d" text-anchor="end">%s</text><rect x="%d" y="%d" width="%d" height="18" fill="%s"/><text x="%d" y="%d">%s</text>`+"\n",
			left-8, y+14, html.EscapeString(b.label), left, y, length, colour, left+length+6, y+14, number(b.value))
	}
	return out.String() + "</svg>\n"
}
