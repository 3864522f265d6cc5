package manual

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const root = "../.."

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// read takes a path from the root.
func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(root, path))
	must(t, err)
	return string(text)
}

// pages are paths from the root.
func pages(t *testing.T) []string {
	t.Helper()
	found, err := filepath.Glob(root + "/docs/*.md")
	must(t, err)
	for i, path := range found {
		found[i] = strings.TrimPrefix(filepath.ToSlash(path), root+"/")
	}
	return append(found, "README.md")
}
