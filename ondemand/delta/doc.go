// Package delta is one Envoy's delta xDS stream, as a state machine. Requests and changes go in,
// and responses come out. It does no I/O and reads no clock, and a test of its imports keeps it so.
//
// These are its rules. docs/concepts/envoy.md has the reasons, and ondemand/testdata shows each
// rule as a transcript.
//
//   - Every subscription is answered, even with what Envoy already has. After a reconnect that
//     includes the virtual hosts that Envoy asked for by name. Those that were pushed ahead, and
//     all secrets and clusters, are sent only if they differ.
//   - Routes that work are replaced only after Envoy has accepted the new clusters. A cluster
//     outlasts the last routes that named it by as long as they could retry. The clusters that
//     Envoy lists on a reconnect stay until every virtual host that it listed is accounted for.
//   - Answers that a visitor waits for go first, and refusals of unknown names after them. Other
//     changes go a route table at a time, and only while Envoy has little left to build. Between
//     two tables Envoy is left idle for a moment if a visitor's name is being fetched.
//   - Each secret goes in a response of its own. After a NACK of virtual hosts or clusters, they
//     are sent again one by one, and routes that are in doubt go to one virtual host at a time.
//   - What is rejected alone is not sent again, by any server: Envoy is given a marker of it,
//     which it lists on a reconnect. The virtual host is then offered the site's last good version,
//     and then 503. If Envoy takes either, the site was at fault, and if neither, the domain.
//   - A virtual host that Envoy asked for is evicted, and "not found" cleared, by changing its
//     route table and then removing it, back to back. No table changes while a request waits in
//     it, unless a flood leaves no such moment.
//   - Readiness is a route table that the stream writes, so that /ready can say what is missing.
//     It is never taken back.
package delta
