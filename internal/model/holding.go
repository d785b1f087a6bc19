package model

import (
	"slices"
	"sync"
)

// A Holding says which Envoys have a name loaded.
type Holding struct {
	// Envoys has their node ids, in order.
	Envoys []string
	// Incomplete says that some that were asked did not answer.
	Incomplete bool
}

// AskAll asks all of parties at once, and returns the sum of their answers.
func AskAll[T any](parties []T, ask func(T) Holding) (sum Holding) {
	answers := make([]Holding, len(parties))
	var group sync.WaitGroup
	for i, party := range parties {
		group.Go(func() { answers[i] = ask(party) })
	}
	group.Wait()
	for _, a := range answers {
		sum.Envoys, sum.Incomplete = append(sum.Envoys, a.Envoys...), sum.Incomplete || a.Incomplete
	}
	slices.Sort(sum.Envoys)
	return sum
}
