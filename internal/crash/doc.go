// Package crash tests delivery guarantees from the outside, with real weir
// processes that are killed, and whose links and disks fail. It needs Linux.
//
// WEIR_FAULTS and WEIR_SEED set the number of random faults and their seed. The soak is:
//
//	WEIR_FAULTS=1000 WEIR_SEED=11 go test ./internal/crash -run RandomFaults -timeout 1h -v
//
// WEIR_OFF is how long a node stays off before a publisher retries:
//
//	WEIR_OFF=150s go test ./internal/crash -run Retry
package crash
