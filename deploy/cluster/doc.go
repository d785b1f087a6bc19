// Package cluster runs the chart on a real Kubernetes node, under traffic, and fails if a request
// does. Its tests have the build tag cluster and need root: run `make cluster-test`.
//
// The test binary starts itself again in new namespaces, beside the node. No link leads out of
// them, they can change no setting of the machine, and all that is in them ends with the tests.
package cluster
