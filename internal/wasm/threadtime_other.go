//go:build !linux && !darwin && !freebsd && !windows

package wasm

import "time"

func threadTime() (time.Duration, bool) { return 0, false }
