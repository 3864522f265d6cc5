package repository

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/weir-mesh/weir/internal/module"
	"github.com/weir-mesh/weir/operators"
)

const (
	// maxAsked holders are asked at once. The first to answer is taken for the nearest.
	maxAsked = 8
	// A holder's answer is awaited for leastPatience at first, and never for more than mostPatience.
	leastPatience = 5 * time.Second
	mostPatience  = time.Minute
	// A holder that lacks the module is left alone for shunFor. After each pack that it spoils that doubles, up to longestShun.
	shunFor     = 10 * time.Second
	longestShun = time.Hour
)

// holder is a fetch's experience of a node that announces the module's type.
type holder struct {
	// letdowns counts how often it was silent, or sent damage. Those with the fewest are asked.
	letdowns int
	shun     time.Duration
	// It is not asked before until, for a reason.
	until  time.Time
	reason string
}

func (f *fetch) holder(node string) *holder {
	if f.holders[node] == nil {
		f.holders[node] = &holder{}
	}
	return f.holders[node]
}

func (h *holder) lacks() {
	h.letdowns++
	h.until, h.reason = time.Now().Add(shunFor), "lacks it"
}

// blameSenders starts over after a pack has proved wrong, though each of its pieces arrived as it was sent.
func (f *fetch) blameSenders() {
	for node := range f.senders {
		h := f.holder(node)
		h.letdowns++
		h.shun = min(max(2*h.shun, shunFor), longestShun)
		h.until, h.reason = time.Now().Add(h.shun), "sent a damaged one"
	}
	f.download = download{}
}

// canvass asks holders until one offers the module, and returns the type under which that node has it.
func (f *fetch) canvass() (parcel, operators.Descriptor, error) {
	everAsked := map[string]operators.Descriptor{}
	for patience := leastPatience; ; {
		asked := f.candidates()
		maps.Copy(everAsked, asked)
		for node := range asked {
			f.r.send(node, parcel{kind: kindAsk, digest: f.digest})
		}
		for until := time.Now().Add(patience); ; {
			p, arrived, err := f.next()
			d, wasAsked := everAsked[p.from]
			switch {
			case err != nil:
				return p, d, err
			case !arrived:
				maps.DeleteFunc(asked, func(node string, _ operators.Descriptor) bool { return !f.r.config.Mesh.Reaches(node) })
			case !wasAsked:
			case p.kind == kindOffer && p.number > 0 && p.number <= maxPackBytes:
				return p, d, nil
			case p.kind == kindLack:
				f.holder(p.from).lacks()
				delete(asked, p.from)
			}
			if len(asked) == 0 || time.Now().After(until) {
				break
			}
		}
		for node := range asked {
			f.holder(node).letdowns++
		}
		if len(asked) > 0 {
			patience = min(2*patience, mostPatience)
		}
	}
}

// candidates picks the holders to ask, and reports why if there is none.
func (f *fetch) candidates() map[string]operators.Descriptor {
	types := map[string]operators.Descriptor{}
	for _, t := range f.r.Types() {
		if slices.Contains(Modules(t.Descriptor), f.digest) {
			for _, node := range t.holders() {
				types[node] = t.Descriptor
			}
		}
	}
	delete(types, f.r.config.Node)
	var nodes, excuses []string
	for _, node := range slices.Sorted(maps.Keys(types)) {
		if h := f.holder(node); time.Now().Before(h.until) {
			excuses = append(excuses, node+" "+h.reason)
		} else if !f.r.config.Mesh.Reaches(node) {
			excuses = append(excuses, node+" is out of reach")
		} else {
			nodes = append(nodes, node)
		}
	}
	if len(nodes) == 0 {
		if len(excuses) == 0 {
			excuses = []string{"no other node announces its type"}
		}
		f.report(fmt.Sprintf("waiting for the module %s%s: %.300s; `weir operators add` at a node within reach provides it",
			module.Short(f.digest), f.share(), strings.Join(excuses, ", ")))
		return nil
	}
	rand.Shuffle(len(nodes), func(i, j int) { nodes[i], nodes[j] = nodes[j], nodes[i] })
	slices.SortStableFunc(nodes, func(a, b string) int { return f.holder(a).letdowns - f.holder(b).letdowns })
	fewest := f.holder(nodes[0]).letdowns
	nodes = slices.DeleteFunc(nodes, func(node string) bool { return f.holder(node).letdowns > fewest })
	nodes = nodes[:min(len(nodes), maxAsked)]
	maps.DeleteFunc(types, func(node string, _ operators.Descriptor) bool { return !slices.Contains(nodes, node) })
	f.report(fmt.Sprintf("asking %s for the module%s", strings.Join(nodes, ", "), f.share()))
	return types
}
