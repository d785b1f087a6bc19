// Package delta is one Envoy's delta xDS stream, as a state machine. Requests and changes go in,
// and responses come out. It does no I/O and reads no clock, and a test of its imports keeps it so.
//
// These are its rules. docs/concepts/envoy.md has the reasons, and ondemand/testdata shows each
// rule as a transcript.
//
//   - A name is loaded in this order, with no wait for ACKs: clusters, the scope and route table of
//     its site, its stub, and then its secret or the answer to its miss.
//   - What works is replaced only by what Envoy has accepted: a route table after its new clusters,
//     and a stub after its new route table. A route table stays while a stub names it, and a
//     cluster for as long as a request could retry.
//   - Every subscription to a secret or a miss is answered. A stub is removed together with a new
//     generation of its bucket, so that Envoy asks again. Answered misses are soon forgotten.
//   - Answers that a visitor waits for go first, and refusals of unknown names after them. Other
//     changes go a route table or bucket at a time, and only while Envoy has little left to build.
//   - Each secret and route table goes in a response of its own. After a NACK of stubs or clusters,
//     they are sent again one by one. What is rejected alone is not sent again, by any server. A
//     site is then served by its last good version, or else by 503.
//   - After a reconnect, only what differs is sent, and nothing that could be a step back.
//   - Readiness is a route table that the stream writes, so that /ready can say what is missing.
//     It is never taken back.
package delta
