package delta

// An Event is something that a [Stream] counts.
type Event int

// The events, and then how many there are.
const (
	LoadedSecrets Event = iota
	LoadedHosts
	UnknownSNIs
	UnknownHosts
	EvictedSecrets
	EvictedHosts
	ShedHandshakes
	ShedRequests
	Events
)

// A Tally has how often each event has happened.
type Tally [Events]int64

// TakeTally returns what has been counted since the last call.
func (s *Stream) TakeTally() Tally {
	counted := s.tally
	s.tally = Tally{}
	return counted
}
