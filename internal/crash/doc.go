// Package crash tests delivery guarantees from the outside, with real weir
// processes that are killed, and whose links and disks fail. It needs Linux.
//
// The soak of eight nodes, and their upgrade from one git revision to another, are in docs/guarantees.md:
//
//	WEIR_SOAK=30m go test ./internal/crash -run Soak -timeout 1h -v
//	WEIR_UPGRADE=609c664..HEAD go test ./internal/crash -run RollingUpgrade -timeout 1h -v
//
// WEIR_FAULTS and WEIR_SEED set the number of faults, and their seed, for three nodes under heavier traffic:
//
//	WEIR_FAULTS=1000 WEIR_SEED=11 go test ./internal/crash -run RandomFaults -timeout 1h -v
//
// WEIR_OFF is how long a node stays off before a publisher retries:
//
//	WEIR_OFF=150s go test ./internal/crash -run Retry
package crash
