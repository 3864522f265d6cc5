// Package bench holds the benchmarks of whole meshes. Each runs for a fixed
// time and reports what it measured:
//
//	go test ./internal/bench -run '^$' -bench . -benchtime 1x
//
// The command in ./compare measures weir beside its peers.
package bench
