package admin

import (
	"context"
	"runtime"
	"slices"
	"sync"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/certs"
)

// checkStep is how many entries are checked in one turn.
const checkStep = 16

// checkers lends out a parser for each core that a server's imports may use to check
// entries, so that visitors have the rest. Imports that wait for one take turns.
type checkers chan *certs.Parser

func newCheckers() checkers {
	free := make(checkers, max(runtime.GOMAXPROCS(0)/2, 1))
	for range cap(free) {
		free <- new(certs.Parser)
	}
	return free
}

// A checklist is the entries of a request, which are being checked in the background.
type checklist struct {
	entries []*entry        // none may be read before its step is done
	steps   []chan struct{} // each is closed once it is done
}

// checkAll starts to check entries, in order. stop ends that, and waits until it has.
func checkAll(c *call, requested []*shinglev1.Entry, terms importTerms) (_ *checklist, stop func()) {
	list := &checklist{entries: make([]*entry, len(requested))}
	for range slices.Chunk(requested, checkStep) {
		list.steps = append(list.steps, make(chan struct{}))
	}
	ctx, cancel := context.WithCancel(c.ctx)
	var running sync.WaitGroup
	running.Go(func() {
		for step, done := range list.steps {
			select {
			case <-ctx.Done():
				return
			case parser := <-c.checkers:
				running.Go(func() {
					for i := step * checkStep; i < min((step+1)*checkStep, len(requested)); i++ {
						list.entries[i] = checkEntry(c.fork(), requested[i], parser, terms)
					}
					close(done)
					c.checkers <- parser
				})
			}
		}
	})
	return list, func() {
		cancel()
		running.Wait()
	}
}

// checked returns once entry i has been checked.
func (l *checklist) checked(ctx context.Context, i int) error {
	select {
	case <-l.steps[i/checkStep]:
		return nil
	case <-ctx.Done():
		return context.Canceled
	}
}
