// Command weir runs the nodes of a mesh, and publishes and subscribes through them.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// Once the first signal has asked for a clean end, the next one kills.
	context.AfterFunc(ctx, stop)
	root := newRootCommand()
	root.SetArgs(joinSupersede(os.Args[1:]))
	os.Exit(execute(ctx, root))
}
