//go:build !linux

package child

import "os"

func pending(*os.File) int { return 0 }
func frozen(int) bool      { return false }
