package operators

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"

	"github.com/weir-mesh/weir/internal/identity"
	"github.com/weir-mesh/weir/internal/yamldoc"
)

const (
	// maxDescriptorBytes is small, since every node hears of each added type.
	maxDescriptorBytes = 8 << 10
	maxPorts           = 8
	maxImplementations = 8
)

// ParseDescriptor reads and checks the YAML or JSON descriptor of a type that is
// to be added. An error starts with the file's name and the line.
func ParseDescriptor(file string, r io.Reader) (Descriptor, error) {
	var d Descriptor
	err := readFile(file, r, d.read)
	return d, err
}

func (d *Descriptor) read(doc *yamldoc.Node) *fault {
	if doc.Kind != yamldoc.Map {
		return faultIn("", "a descriptor is "+doc.Describe()+"; write a map with type, version and module")
	}
	if f := readMap(doc, "", d.readKey); f != nil {
		return f
	}
	if len(d.Inputs) == 0 {
		d.Inputs = []Port{{Name: "in"}}
	}
	if d.Output = cmp.Or(d.Output, "what the module emits"); len(d.Presets) > 0 {
		d.Params = append(d.Params, Param{
			Name: presetKey, Kind: Text, Summary: presetSummary, Values: namesOf(d.Presets, func(p Preset) string { return p.Name }),
		})
	}
	return d.check()
}

func matching(form *regexp.Regexp, remedy string) func(string) error {
	return func(text string) error {
		if !form.MatchString(text) {
			return fmt.Errorf("%.80q is not valid; give %s", text, remedy)
		}
		return nil
	}
}

func (d *Descriptor) readKey(n *yamldoc.Node) (f *fault) {
	switch n.Key {
	case "type":
		d.Type, f = readChecked(n, checkTypeName)
	case "version":
		d.Version, f = readChecked(n, matching(validVersion, "three numbers such as 1.2.0"))
	case "summary":
		d.Summary, f = readChecked(n, checkShort)
	case "output":
		d.Output, f = readChecked(n, checkShort)
	case "inputs":
		var names []string
		names, f = readList(n, identity.CheckName)
		for _, name := range names {
			d.Inputs = append(d.Inputs, Port{Name: name})
		}
	case "parameters":
		f = readMap(n, "{size: {kind: count, default: 256}}", d.readParam)
	case "presets":
		f = readMap(n, "{fine: {size: 1024}}", d.readPreset)
	case "require":
		d.Require, f = readRequire(n)
	case "limits":
		d.Limits, f = readLimits(n)
	case "module":
		m := Implementation{Name: "default"}
		m.Module, f = readText(n)
		d.Implementations = append(d.Implementations, m)
	case "implementations":
		f = readMap(n, "{fast: {module: fast.wasm, require: {labels: {arch: amd64}}}}", d.readImplementation)
	default:
		f = faultIn("", unknown("key", n.Key, []string{"type", "version", "summary", "inputs", "output", "parameters", "presets", "require", "limits", "module", "implementations"}))
	}
	return f
}

func (d *Descriptor) readParam(doc *yamldoc.Node) *fault {
	p := Param{Name: doc.Key}
	if !validTypeName.MatchString(p.Name) || slices.Contains(commonKeys, p.Name) || p.Name == presetKey {
		return faultIn("", fmt.Sprintf("%.64q cannot name a parameter; use small letters, digits and hyphens, and no key that every operator has", p.Name))
	}
	if f := readMap(doc, "{kind: count, min: 8, max: 4096, default: 256}", p.readKey); f != nil {
		return f
	}
	switch p.Kind {
	case "":
		return faultIn("", fmt.Sprintf("the parameter %s has no kind; give text, number, count or duration", p.Name))
	case Count:
		p.Min, p.Max = cmp.Or(p.Min, "0"), cmp.Or(p.Max, "1000000000")
	case Duration:
		p.Min, p.Max = cmp.Or(p.Min, "0s"), cmp.Or(p.Max, longestSpan)
	default:
	}
	if p.Kind == Text && p.Min+p.Max != "" {
		return faultIn("", fmt.Sprintf("the parameter %s is text, which has no range; list its values instead", p.Name))
	}
	ranged := p
	ranged.Values = nil
	for _, value := range slices.Concat([]string{p.Min, p.Max, p.Default}, p.Values) {
		if value != "" && !ranged.admits(value) || value == p.Default && value != "" && !p.admits(value) {
			return faultIn("", fmt.Sprintf("the parameter %s cannot be %.64q; make its kind, range, values and default agree", p.Name, value))
		}
	}
	d.Params = append(d.Params, p)
	return nil
}

func (p *Param) readKey(n *yamldoc.Node) (f *fault) {
	switch n.Key {
	case "kind":
		var kind string
		kind, f = readChecked(n, func(kind string) error {
			if known := []string{string(Text), string(Number), string(Count), string(Duration)}; !slices.Contains(known, kind) {
				return errors.New(unknown("kind", kind, known))
			}
			return nil
		})
		p.Kind = Kind(kind)
	case "summary":
		p.Summary, f = readChecked(n, checkShort)
	case "default":
		p.Default, f = readChecked(n, checkShort)
	case "min":
		p.Min, f = readChecked(n, checkQuantity)
	case "max":
		p.Max, f = readChecked(n, checkQuantity)
	case "values":
		p.Values, f = readList(n, checkShort)
	case "required":
		p.Required, f = readBool(n)
	case "fixed":
		p.Fixed, f = readBool(n)
	default:
		f = faultIn("", unknown("key", n.Key, []string{"kind", "summary", "default", "min", "max", "values", "required", "fixed"}))
	}
	return f
}

func (d *Descriptor) readPreset(doc *yamldoc.Node) *fault {
	if err := identity.CheckName(doc.Key); err != nil {
		return faultIn("", "preset: "+err.Error())
	}
	values, f := readSorted(doc, "{size: 1024}")
	if f == nil && len(values) == 0 {
		f = faultIn("", fmt.Sprintf("the preset %s is empty; give it values, or remove it", doc.Key))
	}
	d.Presets = append(d.Presets, Preset{doc.Key, values})
	return f
}

func (d *Descriptor) readImplementation(doc *yamldoc.Node) *fault {
	m := Implementation{Name: doc.Key}
	if err := identity.CheckName(m.Name); err != nil {
		return faultIn("", "implementation: "+err.Error())
	}
	f := readMap(doc, "{module: spectrum.wasm}", func(n *yamldoc.Node) (f *fault) {
		switch n.Key {
		case "module":
			m.Module, f = readText(n)
		case "digest":
			m.Digest, f = readChecked(n, matching(validDigest, "sha256: and 64 hexadecimal digits"))
		case "require":
			m.Require, f = readRequire(n)
		default:
			f = faultIn("", unknown("key", n.Key, []string{"module", "digest", "require"}))
		}
		return f
	})
	if d.Implementations = append(d.Implementations, m); f == nil && m.Module+m.Digest == "" {
		return faultIn("", fmt.Sprintf("the implementation %s has no module; name its .wasm file", m.Name))
	}
	return f
}

func (d *Descriptor) check() *fault {
	implementations := namesOf(d.Implementations, func(m Implementation) string { return m.Name })
	ports := namesOf(d.Inputs, func(p Port) string { return p.Name })
	distinct := func(names []string) bool {
		return len(slices.Compact(slices.Sorted(slices.Values(names)))) == len(names)
	}
	// The digests count, whether or not the author has given them.
	size := len(d.Canonical())
	for _, m := range d.Implementations {
		if m.Digest == "" {
			size += len(`"digest":"sha256:",`) + 64
		}
	}
	switch {
	case d.Type == "":
		return faultIn("", "the descriptor has no type; name it, as in type: spectrum")
	case d.Version == "":
		return faultIn("", "the descriptor has no version; add one, such as version: 1.0.0")
	case len(implementations) == 0:
		return faultIn("", "the descriptor has no module; name its .wasm file, as in module: spectrum.wasm")
	case len(implementations) > maxImplementations || !distinct(implementations):
		return faultIn("implementations", fmt.Sprintf("a type takes up to %d implementations, each with a name of its own; remove some", maxImplementations))
	case len(ports) > maxPorts || !distinct(ports):
		return faultIn("inputs", fmt.Sprintf("a type takes up to %d inputs, each with a name of its own; remove some", maxPorts))
	case size > maxDescriptorBytes:
		return faultIn("", fmt.Sprintf("the descriptor takes %d bytes as JSON, over the limit of %d; shorten its summaries", size, maxDescriptorBytes))
	}
	for _, preset := range d.Presets {
		for _, s := range preset.Params {
			p := d.param(s.Name)
			if p == nil || s.Name == presetKey {
				return faultIn("", unknown("parameter", s.Name, d.paramNames()[:len(d.Params)-1])).under("presets", preset.Name, s.Name)
			}
			if message := p.check(s, d.Type); message != "" {
				return faultIn("", message).under("presets", preset.Name, s.Name)
			}
		}
	}
	return nil
}

// Canonical returns an added type as one line of JSON, which [ParseDescriptor] reads back once its modules have digests.
func (d *Descriptor) Canonical() []byte {
	w := objectWriter{'{'}
	w.descriptor(d)
	w.close()
	return w
}

func (w *objectWriter) descriptor(d *Descriptor) {
	w.text("type", d.Type)
	w.text("version", d.Version)
	w.text("summary", d.Summary)
	w.list("inputs", namesOf(d.Inputs, func(p Port) string { return p.Name }))
	w.text("output", d.Output)
	w.open("parameters")
	for _, p := range d.Params {
		if p.Name != presetKey {
			w.open(p.Name)
			w.text("kind", string(p.Kind))
			w.text("summary", p.Summary)
			w.text("default", p.Default)
			w.text("min", p.Min)
			w.text("max", p.Max)
			w.list("values", p.Values)
			w.flag("required", p.Required)
			w.flag("fixed", p.Fixed)
			w.close()
		}
	}
	w.close()
	w.open("presets")
	for _, p := range d.Presets {
		w.settings(p.Name, p.Params)
	}
	w.close()
	w.require(d.Require)
	w.limits(d.Limits)
	w.open("implementations")
	for _, m := range d.Implementations {
		w.open(m.Name)
		w.text("digest", m.Digest)
		w.require(m.Require)
		w.close()
	}
	w.close()
}
