package ondemand

const (
	// Envoy takes responses in order, so a visitor's answer waits behind all that was
	// sent before it. No more background work is begun while this many of its
	// deliveries are unanswered.
	backgroundWindow = 64
	// backgroundBatch bounds the hosts that one Flush looks at in the background.
	backgroundBatch = 256
)

// A queue holds the hosts that are due a sync. It remembers that a host is due and
// not why, so a hundred edits leave one entry.
type queue struct {
	urgent []*host // those that a visitor is waiting for
	// The rest are taken a table at a time, since Envoy rebuilds a whole table for
	// each response that touches it, however many of its hosts that carries.
	byTable [][]*host
	order   []int // the tables that have any, in turn
}

func newQueue(tables int) queue { return queue{byTable: make([][]*host, tables)} }

func (q *queue) add(h *host) {
	switch {
	case h.urgent:
	case h.waitedFor():
		h.urgent = true
		q.urgent = append(q.urgent, h)
	case !h.background:
		h.background = true
		if len(q.byTable[h.home]) == 0 {
			q.order = append(q.order, h.home)
		}
		q.byTable[h.home] = append(q.byTable[h.home], h)
	}
}

func (q *queue) takeUrgent() []*host {
	hosts := q.urgent
	q.urgent = nil
	for _, h := range hosts {
		h.urgent = false
	}
	return hosts
}

func (q *queue) hasBackground() bool { return len(q.order) > 0 }

// takeBackground takes up to limit hosts of the table whose turn it is.
func (q *queue) takeBackground(limit int) []*host {
	table := q.order[0]
	q.order = q.order[1:]
	hosts := q.byTable[table]
	q.byTable[table] = nil
	if len(hosts) > limit {
		hosts, q.byTable[table] = hosts[:limit], hosts[limit:]
		q.order = append(q.order, table)
	}
	for _, h := range hosts {
		h.background = false
	}
	return hosts
}
