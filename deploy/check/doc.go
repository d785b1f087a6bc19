// Package check tests the chart, the image's recipe and the Compose file as far as that can be
// done with no container engine. Its tests have the build tag deploy: run `make check-deploy`.
//
// They give the rendered objects to a real kube-apiserver, and run each container's command as a
// process on loopback, with its paths, ports and service names mapped.
package check
