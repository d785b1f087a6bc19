package limit

import "context"

// AwaitSearch waits until a tenant may have one more search under way, and returns the function
// that ends it. What a search costs is known only afterwards, so they take turns with each other
// and with the tenant's large requests.
func (t *Ticket) AwaitSearch(ctx context.Context) (end func(), _ error) {
	var room chan struct{}
	t.mu.Lock()
	if t.class == tenantTokens && t.room == nil { // a large request has its turn already
		room = t.stateOf(t.group).large
	}
	t.mu.Unlock()
	if room == nil {
		return func() {}, nil
	}
	select {
	case room <- struct{}{}:
		return func() { <-room }, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
