package shard

import (
	"iter"
	"slices"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/util/wake"
)

// A Session is one router's subscriptions. It remembers which keys are due an
// answer, not what happened to them, so a slow reader costs an entry per key at
// most, holds up nobody, and gets the newest value.
type Session struct {
	shard *Shard
	wake  chan struct{}
	due   map[model.Key]struct{} // guarded by shard.mu
}

// NewSession returns a session with no subscriptions. One that has none needs no closing.
func (s *Shard) NewSession() *Session {
	return &Session{shard: s, wake: make(chan struct{}, 1)}
}

// Subscribe asks for the answer for key, now and whenever it changes.
func (s *Session) Subscribe(key model.Key) {
	s.shard.mu.Lock()
	defer s.shard.mu.Unlock()
	if subscribers := s.shard.subscribers[key]; !slices.Contains(subscribers, s) {
		s.shard.subscribers[key] = append(subscribers, s)
	}
	s.mark(key)
}

// Unsubscribe undoes Subscribe.
func (s *Session) Unsubscribe(key model.Key) {
	s.shard.mu.Lock()
	defer s.shard.mu.Unlock()
	delete(s.due, key)
	rest := slices.DeleteFunc(s.shard.subscribers[key], func(other *Session) bool { return other == s })
	if len(rest) == 0 {
		delete(s.shard.subscribers, key)
	} else {
		s.shard.subscribers[key] = rest
	}
}

func (s *Session) mark(key model.Key) {
	if s.due == nil {
		s.due = make(map[model.Key]struct{})
	}
	s.due[key] = struct{}{}
	wake.Signal(s.wake)
}

// Wake receives when Drain may have answers.
func (s *Session) Wake() <-chan struct{} { return s.wake }

// Drain takes the keys that are due, and yields each one's answer as it reads it. For
// "cannot tell" it yields false, and an answer that has only its key.
func (s *Session) Drain() iter.Seq2[model.Answer, bool] {
	s.shard.mu.Lock()
	due := s.due
	s.due = nil
	s.shard.mu.Unlock()

	return func(yield func(model.Answer, bool) bool) {
		for key := range due {
			answer, known := s.shard.Get(key)
			answer.Key = key
			if !yield(answer, known) {
				return
			}
		}
	}
}
