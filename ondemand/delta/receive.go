package delta

import (
	"maps"
	"slices"
	"strings"

	"github.com/shingle-proxy/shingle/internal/envoy/render"
)

// Each type's first request lists what Envoy has from an earlier stream. These methods hand
// each name to the part of the stream that it belongs to.

// holdings are the versions, by name, of the resources of one type that Envoy has
// from an earlier stream.
type holdings map[string]string

// names is in order, so that a stream's output depends on its input alone.
func (h holdings) names() []string { return slices.Sorted(maps.Keys(h)) }

func (h holdings) has(name string, r *render.Resource) bool {
	return parseVersion(h[name]).hash == r.Hash
}

func (s *Stream) receiveClusters(_ *Request, first bool, held holdings) {
	if !first {
		return
	}
	s.receiveInstance(held[render.InstanceCluster])
	s.outbox.add(delivery{step: sendClusters}) // Envoy starts on a response, even an empty one
	own := render.Clusters(s.Settings)
	for _, name := range slices.Sorted(maps.Keys(own)) {
		if !held.has(name, own[name]) {
			s.outbox.add(delivery{step: sendClusters, name: name, body: own[name]})
		}
	}
	for _, name := range held.names() {
		switch {
		case name == render.BridgeCluster:
			s.bridge.held = true
		case name != render.InstanceCluster && own[name] == nil:
			s.clusters.inherit(name, held[name])
		}
	}
}

func (s *Stream) receiveScopes(_ *Request, _ bool, held holdings) {
	for _, name := range held.names() {
		i, isBucket := s.Settings.ParseBucket(name)
		switch {
		case name == render.EntryTable:
			s.frame.entryScoped = true
		case isBucket:
			s.buckets.all[i].scoped = true
		case render.IsSiteTable(name):
			s.tables.named(name).scoped = true
		case render.IsAnnex(name):
			s.clusters.listed(name).scoped = true
		default:
			s.outbox.add(delivery{step: removeScopes, name: name})
		}
	}
}

// receiveTables leaves the subscription to a scope's table unanswered, as the table is sent right
// behind its scope.
func (s *Stream) receiveTables(req *Request, _ bool, held holdings) {
	for _, name := range req.GetResourceNamesUnsubscribe() {
		s.bridge.drained(name)
	}
	for _, name := range req.GetResourceNamesSubscribe() {
		i, isBucket := s.Settings.ParseBucket(name)
		switch {
		case name == render.HealthTable:
			s.readiness.receive(held[name])
		case name == render.MissTable:
			s.misses.receiveTable(held[name])
			s.frame.hasMissTable = true
		case render.IsFormerTable(name):
			s.bridge.tables[name] = nil
		case held[name] == "":
		case name == render.EntryTable:
			s.frame.entryRouted = held.has(name, render.Entry)
		case isBucket:
			s.buckets.all[i].routed = held.has(name, render.Bucket)
		case render.IsSiteTable(name):
			s.tables.inherit(name, held[name])
		case render.IsAnnex(name):
			s.clusters.inherit(name, held[name])
		}
	}
}

func (s *Stream) receiveHosts(req *Request, first bool, held holdings) {
	stubs := make(holdings, len(held))
	for _, name := range held.names() {
		table, host, _ := strings.Cut(name, "/")
		i, isBucket := s.Settings.ParseBucket(table)
		switch {
		case isBucket && host == "*":
			s.buckets.all[i].generation = parseVersion(held[name]).mark
		case isBucket:
			stubs[name] = held[name]
		case s.rejections.recall(name, held[name]):
		case table == render.MissTable:
			s.misses.remember(name, nil)
		default:
			s.bridge.inherit(table, name)
		}
	}
	if first {
		s.listing.takeStubs(stubs)
	}
	// An unsubscription changes nothing: a request that is waiting still needs its answer.
	for _, name := range req.GetResourceNamesSubscribe() {
		switch table, _, _ := strings.Cut(name, "/"); {
		case name == "*": // the wildcard that lets us push virtual hosts, and asks for none
		case render.IsFormerTable(table):
			s.bridge.ask(name)
		default:
			s.misses.receive(name, held[name] != "")
		}
	}
}
