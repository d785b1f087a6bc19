package router

// feeds is the set of hosts that a record feeds. Most feed one, and need no map.
type feeds struct {
	one    *host
	others map[*host]struct{}
}

func (f *feeds) empty() bool { return f.one == nil && len(f.others) == 0 }

func (f *feeds) add(h *host) {
	switch {
	case f.empty() || f.one == h:
		f.one = h
	case f.others == nil:
		f.others = map[*host]struct{}{h: {}}
	default:
		f.others[h] = struct{}{}
	}
}

func (f *feeds) remove(h *host) {
	delete(f.others, h)
	if f.one == h {
		f.one = nil
	}
}

// all yields the hosts. Like a map, the set may change meanwhile.
func (f *feeds) all(yield func(*host) bool) {
	if f.one != nil && !yield(f.one) {
		return
	}
	for h := range f.others {
		if !yield(h) {
			return
		}
	}
}
