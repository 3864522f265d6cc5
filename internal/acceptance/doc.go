// Package acceptance tests quality of service as a user meets it: through
// clients of real nodes on emulated links. It asserts on events, counts and
// bytes. Targets in time are benchmarks, in package bench.
package acceptance
