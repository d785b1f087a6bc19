package store

// Waiting returns how many of a caller's writes wait for a group.
func (s *Store) Waiting(caller string) int {
	own := s.queue.join(caller)
	defer s.queue.leave(caller, own)
	own.waiting.mu.Lock()
	defer own.waiting.mu.Unlock()
	return len(own.waiting.members)
}
