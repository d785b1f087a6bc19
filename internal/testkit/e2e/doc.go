// Package e2e tests the real shingle binary with real Envoys and a real etcd.
//
// Most tests have a rig: a shard, an Envoy with several workers, and a second tenant
// under steady traffic, which must see no error whatever the test does.
package e2e
