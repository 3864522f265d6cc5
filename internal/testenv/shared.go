// Package testenv finds what tests need from outside the repository.
package testenv

import (
	"flag"
	"os"
	"path/filepath"
	"testing"
)

// Shared returns the path of rel in ../shared/data, beside the repository, and
// skips the test if it is not there. Those files have licences of their own,
// which keep them out of the repository.
func Shared(t testing.TB, rel string) string {
	t.Helper()
	path := filepath.Join(moduleRoot(t), "..", "shared", "data", filepath.FromSlash(rel))
	if _, err := os.Stat(path); err != nil {
		t.Skipf("this test needs the sample data at %s: %v", path, err)
	}
	return path
}

func moduleRoot(t testing.TB) string {
	t.Helper()
	dir, err := os.Getwd()
	if err != nil {
		t.Fatal(err)
	}
	for {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir
		}
		parent := filepath.Dir(dir)
		if parent == dir {
			t.Fatal("no go.mod in or above the working directory")
		}
		dir = parent
	}
}

// SeedProperties makes rapid draw the same cases on each run. Call it from
// TestMain. RAPID_SEED or -rapid.seed picks others.
func SeedProperties() {
	if seed := flag.Lookup("rapid.seed"); seed != nil && os.Getenv("RAPID_SEED") == "" {
		_ = seed.Value.Set("1") // a valid number
	}
}
