package script

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/weir-mesh/weir/internal/identity"
	"github.com/weir-mesh/weir/internal/sheet"
	"github.com/weir-mesh/weir/internal/topology"
)

// checker holds the nodes and links that there are at some step.
type checker struct {
	// nodes is by the name in lower case.
	nodes  map[string]string
	links  map[Ends]bool
	named  map[[2]string]bool
	events int
}

// Check says which step names a node or link that is not there by its time.
func (s Script) Check(t topology.Topology) error {
	c := checker{nodes: map[string]string{}, links: map[Ends]bool{}, named: map[[2]string]bool{}}
	for _, name := range t.Nodes {
		c.nodes[strings.ToLower(name)] = name
	}
	for _, l := range t.Links {
		c.links[Ends{l.A, l.B}.sorted()] = true
	}
	for _, step := range s {
		if err := c.check(step.Action); err != nil {
			return fmt.Errorf("line %d: %w", step.Line, err)
		}
	}
	return nil
}

func (e Ends) sorted() Ends { return Ends{min(e.A, e.B), max(e.A, e.B)} }

func (c *checker) check(action Action) error {
	switch a := action.(type) {
	case Cut:
		return c.link(a.Ends)
	case Heal:
		return c.link(a.Ends)
	case Loss:
		return c.link(a.Ends)
	case Delay:
		return c.link(a.Ends)
	case Partition:
		return c.known(a.Names...)
	case Crash:
		return c.known(a.Names...)
	case Leave:
		return c.known(a.Names...)
	case Restart:
		return c.known(a.Names...)
	case Join:
		return c.join(a)
	case Subscribe:
		key := [2]string{a.Node, a.Name}
		if a.Name != "" && c.named[key] {
			return fmt.Errorf("node %q has a subscription named %q already; give this one another --name", a.Node, a.Name)
		}
		c.named[key] = true
		return c.known(a.Node)
	case Publish:
		if c.events += a.Count; c.events > MaxEvents {
			return fmt.Errorf("the script publishes more than %d events; lower --count", MaxEvents)
		}
		return c.known(a.Node)
	}
	return nil
}

func (c *checker) known(names ...string) error {
	for _, name := range names {
		switch spelt, ok := c.nodes[strings.ToLower(name)]; {
		case !ok:
			return fmt.Errorf("there is no node %s; name one of the topology, or one that has joined by then", sheet.Quote(name))
		case spelt != name:
			return fmt.Errorf("there is no node %s; write %q", sheet.Quote(name), spelt)
		}
	}
	return nil
}

func (c *checker) link(e Ends) error {
	if e == (Ends{}) || c.links[e.sorted()] {
		return nil
	}
	return cmp.Or(c.known(e.A, e.B), fmt.Errorf("there is no link between %q and %q; name two neighbours", e.A, e.B))
}

func (c *checker) join(j Join) error {
	if err := identity.CheckName(j.Node); err != nil {
		return err
	}
	if spelt, taken := c.nodes[strings.ToLower(j.Node)]; taken {
		return fmt.Errorf("there is a node %q already; give the new one another name, or use restart", spelt)
	}
	for _, p := range j.Peers {
		if err := c.known(p.Name); err != nil {
			return err
		}
		ends := Ends{j.Node, p.Name}.sorted()
		if c.links[ends] {
			return fmt.Errorf("the peer %q is named twice; remove one", p.Name)
		}
		c.links[ends] = true
	}
	c.nodes[strings.ToLower(j.Node)] = j.Node
	return nil
}
