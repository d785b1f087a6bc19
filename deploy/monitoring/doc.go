// Package monitoring has a Grafana dashboard and Prometheus alert rules for Shingle. Its only
// code is their tests.
package monitoring
