package telemetry

import "net"

// Config says where a process's telemetry goes. With its zero value, it goes nowhere.
type Config struct {
	// Metrics is where Prometheus is served, and Profiles where pprof is. Either may be nil.
	Metrics, Profiles net.Listener
}

// Close closes the listeners.
func (c Config) Close() {
	for _, l := range []net.Listener{c.Metrics, c.Profiles} {
		if l != nil {
			l.Close()
		}
	}
}
