package model

import (
	"fmt"
	"strings"
)

// A LagError says that the wait for a change ended before the change took effect.
type LagError struct {
	// Envoys has the node ids of those that lag. It is empty if the wait did not
	// get as far as asking them.
	Envoys []string
}

func (e *LagError) Error() string {
	if len(e.Envoys) == 0 {
		return "the change has not reached the shard yet, or an Envoy is reconnecting"
	}
	return fmt.Sprintf("the change has not been applied by Envoy %s yet", strings.Join(e.Envoys, ", "))
}

// A RejectedError says that an Envoy refused what a change led to.
type RejectedError struct {
	Envoy  string // its node id
	Reason string // Envoy's words, cleaned of secrets
}

func (e *RejectedError) Error() string {
	return fmt.Sprintf("Envoy %s rejected the change: %s", e.Envoy, e.Reason)
}
