// Package shinglev1 is Shingle's admin API: its messages, gRPC clients and
// servers. It is the only Go package of Shingle that is for outside use, and
// what a release offers here keeps working in every later one.
package shinglev1
