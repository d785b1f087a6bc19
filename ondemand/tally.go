package ondemand

// An event is something that a [Stream] counts.
type event int

const (
	loadedSecrets event = iota
	loadedHosts
	unknownSNIs
	unknownHosts
	evictedSecrets
	evictedHosts
	shedHandshakes
	shedRequests
	events
)

// A tally has how often each event has happened.
type tally [events]int64

// TakeTally returns what has been counted since the last call.
func (s *Stream) TakeTally() tally {
	counted := s.tally
	s.tally = tally{}
	return counted
}
