package model

import "time"

// A Process is one run of a router or an Envoy.
type Process struct {
	Kind ProcessKind
	// ID is a router's id or an Envoy's node id. It outlasts a restart, and Envoys may share one.
	ID string
	// Instance is random, and so belongs to this run alone.
	Instance string
}

// A ProcessKind is part of a stored key, so its values never change.
type ProcessKind string

// The kinds of process that serve visitors, and so that a wait has to hear from.
const (
	RouterProcess ProcessKind = "router"
	EnvoyProcess  ProcessKind = "envoy"
)

// A Missing is a process that went without a goodbye, and so may still be serving.
type Missing struct {
	Process
	// Router is the id of the one that an Envoy was last seen at, if that is known.
	Router string
	// Since is when it was last seen, and Until when it will be forgotten.
	Since, Until time.Time
}

// An Isolation says how far a router is cut off from data that another router may have.
type Isolation int

const (
	// InTouch is a router that has every write, or that reaches every shard and so has
	// all that any other could.
	InTouch Isolation = iota
	// IsolatedStale is one that misses a shard, and has a copy of every partition that may be old.
	IsolatedStale
	// IsolatedPartial is one that misses a shard, and has no copy of some partitions.
	IsolatedPartial
)
