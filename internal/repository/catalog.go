package repository

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/weir-mesh/weir/operators"
)

// A notice is one of these bytes, and a canonical descriptor.
const (
	noticeAdded = 'A'
	noticeCopy  = 'C'
)

// Type is an added type that some node holds. Nobody may change its Descriptor.
type Type struct {
	Descriptor operators.Descriptor
	Digest     string
	// AddedAt lists the nodes where it was added, and CopiedTo those that have fetched it.
	AddedAt, CopiedTo []string
}

func (t Type) holders() []string { return slices.Concat(t.AddedAt, t.CopiedTo) }

// Name is the type's name and version, as a query may give them.
func Name(d operators.Descriptor) string { return d.Type + "@" + d.Version }

// Modules lists a type's, each once.
func Modules(d operators.Descriptor) (digests []string) {
	for _, m := range d.Implementations {
		if !slices.Contains(digests, m.Digest) {
			digests = append(digests, m.Digest)
		}
	}
	return digests
}

func (r *Repository) announce(k *kept) (err error) {
	kind := byte(noticeCopy)
	if k.added {
		kind = noticeAdded
	}
	k.notice, err = r.config.Mesh.Post(append([]byte{kind}, k.Canonical()...))
	return err
}

// Types lists those of the whole mesh, by name and version. It sends nothing.
func (r *Repository) Types() []Type {
	var earlier map[string]*Type
	r.locked(func() { earlier = r.heard })
	heard := map[string]*Type{}
	for _, n := range r.config.Mesh.Notices() {
		if len(n.Terms) == 0 {
			continue
		}
		text := n.Terms[1:]
		t, seen := heard[string(text)]
		if !seen {
			t = describe(text, earlier)
			heard[string(text)] = t
		}
		switch {
		case t == nil:
		case n.Terms[0] == noticeAdded:
			t.AddedAt = append(t.AddedAt, n.Node)
		default:
			t.CopiedTo = append(t.CopiedTo, n.Node)
		}
	}
	var all []Type
	for t := range maps.Values(heard) {
		if t != nil {
			slices.Sort(t.AddedAt)
			slices.Sort(t.CopiedTo)
			all = append(all, *t)
		}
	}
	r.locked(func() { r.heard = heard })
	slices.SortFunc(all, func(a, b Type) int {
		return cmp.Or(strings.Compare(a.Descriptor.Type, b.Descriptor.Type), strings.Compare(sortable(a.Descriptor.Version), sortable(b.Descriptor.Version)), strings.Compare(a.Digest, b.Digest))
	})
	return all
}

// Lookup finds the nodes that hold a type, which may be none.
func (r *Repository) Lookup(d operators.Descriptor) Type {
	digest := d.Digest()
	for _, t := range r.Types() {
		if t.Digest == digest {
			return t
		}
	}
	return Type{Descriptor: d, Digest: digest}
}

// describe returns a type with no holders, or nil for a text that this release cannot read.
func describe(text []byte, earlier map[string]*Type) *Type {
	if t, known := earlier[string(text)]; known && t != nil {
		return &Type{Descriptor: t.Descriptor, Digest: t.Digest}
	} else if known {
		return nil
	}
	if d, ok := readCanonical(text); ok {
		return &Type{Descriptor: d, Digest: d.Digest()}
	}
	return nil
}

// sortable puts its length before each number of a version.
func sortable(version string) (key string) {
	for number := range strings.SplitSeq(version, ".") {
		key += string(rune('0'+len(number))) + number
	}
	return key
}
