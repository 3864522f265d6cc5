// Package ctxtime lets time pass, unless a context ends first.
package ctxtime

import (
	"context"
	"time"
)

// Sleep reports whether ctx has lasted.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
