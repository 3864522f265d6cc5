package operators

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Implementation is one WebAssembly module for an added type. All of a type's must read each other's state.
type Implementation struct {
	Name string `json:"name"`
	// Module is its file, as the author's descriptor names it. It is no part of the canonical form.
	Module string `json:"module,omitempty"`
	// Digest is sha256: and the file's hash in hexadecimal. An author's descriptor may leave it out.
	Digest  string  `json:"digest,omitempty"`
	Require Require `json:"require,omitzero"`
}

var (
	validTypeName     = regexp.MustCompile(`^[a-z][a-z0-9-]{0,62}$`)
	validVersion      = regexp.MustCompile(`^(0|[1-9]\d{0,8})(\.(0|[1-9]\d{0,8})){2}$`)
	validDigest       = regexp.MustCompile(`^sha256:[0-9a-f]{64}$`)
	validDigestPrefix = regexp.MustCompile(`^sha256:[0-9a-f]{12,64}$`)
)

func checkTypeName(name string) error {
	switch {
	case !validTypeName.MatchString(name):
		return fmt.Errorf("%.64q cannot name a type; use up to 63 small letters, digits and hyphens, with a letter first", name)
	case describe(name) != nil || slices.Contains([]string{allBuiltIn, allAdded, hostAll, hostNone}, name):
		return fmt.Errorf("the name %q is weir's own; choose another", name)
	}
	return nil
}

// Added describes the operator's type unless that is built in, when it is nil. Nobody may change it.
func (o *Operator) Added() *Descriptor { return o.added }

func (o *Operator) descriptor() *Descriptor { return cmp.Or(o.added, describe(o.Type)) }

// Digest names an added type by its canonical form, and so by its modules too.
func (d *Descriptor) Digest() string { return fmt.Sprintf("sha256:%x", sha256.Sum256(d.Canonical())) }

func (d *Descriptor) answersTo(kind string) bool {
	name, which, marked := strings.Cut(kind, "@")
	return name == d.Type && (!marked || which == "*" || which == d.Version || validDigestPrefix.MatchString(which) && strings.HasPrefix(d.Digest(), which))
}

// compareVersions needs valid ones, whose numbers have no leading zeros.
func compareVersions(a, b string) int {
	return slices.CompareFunc(strings.Split(a, "."), strings.Split(b, "."), func(x, y string) int { return cmp.Or(len(x)-len(y), strings.Compare(x, y)) })
}

// catalog is the added types that a query may use.
type catalog []*Descriptor

// resolve takes the latest version that fits.
func (c catalog) resolve(kind string) (*Descriptor, *fault) {
	fitting := slices.DeleteFunc(slices.Clone(c), func(d *Descriptor) bool { return !d.answersTo(kind) })
	if len(fitting) == 0 {
		return nil, &fault{message: c.unknown(kind), unknownType: true}
	}
	latest := slices.MaxFunc(fitting, func(a, b *Descriptor) int { return compareVersions(a.Version, b.Version) })
	for _, d := range fitting {
		if d.Version == latest.Version && d.Digest() != latest.Digest() {
			return nil, faultIn("", fmt.Sprintf("two types were added as %s@%s; write %[1]s@%.19[3]s or %[1]s@%.19[4]s", d.Type, d.Version, latest.Digest(), d.Digest()))
		}
	}
	if slices.ContainsFunc(latest.Implementations, func(m Implementation) bool { return m.Digest == "" }) {
		return nil, faultIn("", fmt.Sprintf("a module of the type %s has no digest; add the type with `weir operators add`", latest.Type))
	}
	return latest, nil
}

func (c catalog) unknown(kind string) string {
	name, _, _ := strings.Cut(kind, "@")
	names, versions := builtInNames(), []string(nil)
	for _, d := range c {
		if d.Type == name {
			versions = append(versions, d.Type+"@"+d.Version)
		} else if !slices.Contains(names, d.Type) {
			names = append(names, d.Type)
		}
	}
	if len(versions) > 0 {
		return fmt.Sprintf("the type %.100q has not been added; use one of %.400s", kind, strings.Join(versions, ", "))
	}
	return unknown("type", kind, names)
}
