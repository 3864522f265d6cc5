package operators

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/weir-mesh/weir/internal/yamldoc"
)

// fault is why a query is refused. Its message gives cause and remedy.
type fault struct {
	// path leads through the document to the culprit, as far as that exists.
	path    []string
	message string
	// place is the file and line, once they are known.
	place string
	// line is set if the culprit lies in a list, which a path cannot lead into.
	line int
	// unknownType is set if more types might mend it.
	unknownType bool
}

func (f *fault) Error() string {
	if len(f.path) > 1 && f.path[0] == operatorsKey {
		return fmt.Sprintf("%soperator %.64q: %s", f.place, f.path[1], f.message)
	}
	return f.place + f.message
}

func (f *fault) Is(target error) bool {
	return target == ErrInvalid || target == ErrUnknownType && f.unknownType
}

// under puts keys in front of the path. It keeps nil.
func (f *fault) under(keys ...string) *fault {
	if f != nil {
		f.path = append(keys, f.path...)
	}
	return f
}

// of blames an operator. It keeps nil.
func (f *fault) of(o *Operator) *fault {
	if f == nil {
		return nil
	}
	return f.under(operatorsKey, o.ID)
}

// within follows the path from a list's item, and ends it there.
func (f *fault) within(item *yamldoc.Node) *fault {
	f.line, f.path = f.lineIn(item), nil
	return f
}

func (f *fault) lineIn(doc *yamldoc.Node) int {
	for _, key := range f.path {
		if doc.Member(key) == nil {
			break
		}
		doc = doc.Member(key)
	}
	return cmp.Or(f.line, doc.Line)
}

func (f *fault) locate(file string, doc *yamldoc.Node) error {
	f.place = fmt.Sprintf("%s:%d: ", file, f.lineIn(doc))
	return f
}

// faultIn blames a key, or with "" the map that is being read.
func faultIn(key, message string) *fault {
	if key == "" {
		return &fault{message: message}
	}
	return &fault{path: strings.SplitN(key, ".", 2), message: message}
}

// unknown words a name that is none of the known ones.
func unknown(what, name string, known []string) string {
	if nearest, ok := yamldoc.Nearest(name, known); ok {
		return fmt.Sprintf("unknown %s %.64q; did you mean %q?", what, name, nearest)
	}
	if len(known) == 0 {
		return fmt.Sprintf("unknown %s %.64q; remove it", what, name)
	}
	return fmt.Sprintf("unknown %s %.64q; use one of %.400s", what, name, strings.Join(known, ", "))
}
