package model

import (
	"cmp"
	"maps"
	"slices"
	"sync"
)

// Heat has hostnames and shared wildcards, each with a number that is higher the more that Envoys use it.
type Heat map[string]int32

// Hottest returns up to n of the names, hottest first.
func (h Heat) Hottest(n int) []string {
	names := slices.SortedFunc(maps.Keys(h), func(a, b string) int { return cmp.Or(cmp.Compare(h[b], h[a]), cmp.Compare(a, b)) })
	return names[:min(len(names), max(n, 0))]
}

// heatSample is how many parties are asked. A balancer gives every Envoy much the same traffic.
const heatSample = 4

// SampleHeat asks the parties that hold most names, all at once, and returns the n hottest of all their answers.
func SampleHeat[T any](parties []T, n int, names func(T) int, ask func(T) Heat) Heat {
	type party struct {
		of    T
		names int
		heat  Heat
	}
	var asked []*party
	for _, p := range parties {
		if held := names(p); held > 0 {
			asked = append(asked, &party{of: p, names: held})
		}
	}
	slices.SortFunc(asked, func(a, b *party) int { return cmp.Compare(b.names, a.names) })
	asked = asked[:min(len(asked), heatSample)]
	var group sync.WaitGroup
	for _, p := range asked {
		group.Go(func() { p.heat = ask(p.of) })
	}
	group.Wait()

	sum, hottest := make(Heat), make(Heat)
	for _, p := range asked {
		for name, heat := range p.heat {
			sum[name] += heat
		}
	}
	for _, name := range sum.Hottest(n) {
		hottest[name] = sum[name]
	}
	return hottest
}
