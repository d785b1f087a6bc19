package admin

import (
	"context"
	"runtime"
	"slices"
	"sync"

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

// An entryChecker returns one of a request's entries. Several goroutines call it at once.
type entryChecker func(i int, parser *certs.Parser) *entry

// checkAll starts to check n entries, in order. stop ends that, and waits until it has.
func checkAll(c *call, n int, check entryChecker) (_ *checklist, stop func()) {
	list := &checklist{entries: make([]*entry, n)}
	for range slices.Chunk(list.entries, checkStep) {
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
					for i := step * checkStep; i < min((step+1)*checkStep, n); i++ {
						list.entries[i] = check(i, parser)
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
