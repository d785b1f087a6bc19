// Package simulation has only tests. They run real routers and streams, on one
// goroutine, between models of the store, the replicas and Envoy. A seed decides every
// write, delay, handover and cut.
package simulation
