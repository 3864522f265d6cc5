package operators

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/weir-mesh/weir/internal/units"
	"github.com/weir-mesh/weir/internal/yamldoc"
)

// readFile reads a file that holds one document.
func readFile(file string, r io.Reader, read func(*yamldoc.Node) *fault) error {
	doc, err := yamldoc.Parse(r)
	if err != nil {
		return syntaxError(file, err)
	}
	if f := read(doc); f != nil {
		return f.locate(file, doc)
	}
	return nil
}

func syntaxError(file string, err error) error {
	if bad, ok := errors.AsType[*yamldoc.Error](err); ok {
		return faultIn("", bad.Err.Error()).locate(file, &yamldoc.Node{Line: bad.Line})
	}
	return fmt.Errorf("read %s: %w", file, err)
}

// readMap reads each member, and blames it for its fault.
func readMap(doc *yamldoc.Node, example string, read func(member *yamldoc.Node) *fault) *fault {
	if f := needMap(doc, example); f != nil {
		return f
	}
	for _, n := range doc.Children {
		if f := read(n); f != nil {
			return f.under(n.Key)
		}
	}
	return nil
}

// readItems reads each item of a list, or a single value as the only one.
func readItems(list *yamldoc.Node, read func(item *yamldoc.Node) *fault) *fault {
	items := list.Items()
	if len(items) == 0 || len(items) > maxListed {
		return faultIn("", fmt.Sprintf("%.64s has %d items; give 1 to %d, or remove it", list.Key, len(items), maxListed))
	}
	for _, item := range items {
		named := *item
		named.Key = list.Key
		if f := read(&named); f != nil {
			return f.within(&named)
		}
	}
	return nil
}

func readList(list *yamldoc.Node, check func(string) error) (texts []string, f *fault) {
	f = readItems(list, func(n *yamldoc.Node) *fault {
		text, f := readChecked(n, check)
		texts = append(texts, text)
		return f
	})
	return texts, f
}

func readSorted(doc *yamldoc.Node, example string) ([]Setting, *fault) {
	settings, f := readSettings(doc, example)
	slices.SortFunc(settings, func(a, b Setting) int { return strings.Compare(a.Name, b.Name) })
	return settings, f
}

func readSettings(doc *yamldoc.Node, example string) (settings []Setting, f *fault) {
	f = readMap(doc, example, func(n *yamldoc.Node) *fault {
		value, f := readText(n)
		settings = append(settings, Setting{n.Key, value})
		return f
	})
	return settings, f
}

func needMap(n *yamldoc.Node, example string) *fault {
	if n.Kind == yamldoc.Map {
		return nil
	}
	return faultIn("", fmt.Sprintf("%.64s is %s; give a map such as %s", n.Key, n.Describe(), example))
}

func readText(n *yamldoc.Node) (string, *fault) {
	text := strings.TrimSpace(n.Text)
	switch {
	case n.Kind == yamldoc.Map, n.Kind == yamldoc.List:
		return "", faultIn("", fmt.Sprintf("%.64s is %s; give one value, in quotes if it starts with { or [", n.Key, n.Describe()))
	case text == "":
		return "", faultIn("", fmt.Sprintf("%.64s is empty; give it a value, or remove it", n.Key))
	}
	return text, nil
}

func readChecked(n *yamldoc.Node, check func(string) error) (string, *fault) {
	text, f := readText(n)
	if f != nil {
		return "", f
	}
	if err := check(text); err != nil {
		return "", faultIn("", fmt.Sprintf("%.64s: %v", n.Key, err))
	}
	return text, nil
}

func checkShort(text string) error {
	if len(text) > maxTextBytes {
		return fmt.Errorf("it is over %d bytes long; shorten it", maxTextBytes)
	}
	return nil
}

func readBool(n *yamldoc.Node) (bool, *fault) {
	switch strings.ToLower(strings.TrimSpace(n.Text)) {
	case "true", "yes", "on":
		return true, nil
	case "false", "no", "off":
		return false, nil
	}
	return false, faultIn("", fmt.Sprintf("%.64s is %s; give true or false", n.Key, n.Describe()))
}

func readSize(n *yamldoc.Node, least, most int64) (int64, *fault) {
	size, err := units.ParseSize(n.Text)
	if err != nil || size < least || size > most {
		return 0, faultIn("", fmt.Sprintf("%.64s is %s; give a size such as 16MiB, from %s to %s", n.Key, n.Describe(), units.FormatSize(least), units.FormatSize(most)))
	}
	return size, nil
}

func readDuration(n *yamldoc.Node, least, most time.Duration) (time.Duration, *fault) {
	d, err := n.Duration()
	if err != nil || d < least || d > most {
		return 0, faultIn("", fmt.Sprintf("%.64s is %s; give a duration with its unit, from %s to %s", n.Key, n.Describe(), units.FormatDuration(least), units.FormatDuration(most)))
	}
	return d, nil
}
