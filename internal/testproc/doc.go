// Package testproc runs the weir program as processes, for the tests and
// benchmarks that kill nodes or measure their memory. It needs Linux.
package testproc
