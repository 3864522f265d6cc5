package manual

import (
	"path/filepath"
	"strings"
	"testing"
)

// words ignores layout.
func words(code string) string { return strings.Join(strings.Fields(code), " ") }

// The files are compiled with the tests, so what is quoted from them compiles.
func TestAllGoInTheManualIsQuotedFromAnExample(t *testing.T) {
	var sources strings.Builder
	for _, pattern := range []string{"*/example*_test.go", "examples/*/*.go"} {
		files, err := filepath.Glob(filepath.Join(root, pattern))
		must(t, err)
		for _, file := range files {
			path, err := filepath.Rel(root, file)
			must(t, err)
			sources.WriteString(words(read(t, path)))
		}
	}
	for _, page := range pages(t) {
		for _, b := range Blocks(read(t, page)) {
			if b.Language == "go" && !strings.Contains(sources.String(), words(b.Text)) {
				t.Errorf("%s has Go that is in no example file:\n%s", page, b.Text)
			}
		}
	}
}
