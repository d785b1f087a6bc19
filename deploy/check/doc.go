// Package check tests the chart, the image's recipe and the Compose file as far as that can be
// done without root or a container engine. Its tests have the build tag deploy: run
// `make check-deploy`. Package cluster runs the chart's pods.
//
// They give the rendered objects to a real kube-apiserver, and run the commands of the Compose
// file as processes on loopback, with their paths, ports and service names mapped.
package check
