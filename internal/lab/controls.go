package lab

import (
	"net/http"
	"sync"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/console"
	"github.com/weir-mesh/weir/internal/gateway"
)

const (
	leastBitsPerSecond, mostBitsPerSecond = 9600, 100_000_000_000
	// consoleLeak takes a few seconds to empty the tank, which can be watched.
	consoleLeak = 0.03
)

// controls serve the consoles of a lab's nodes.
type controls struct {
	lab *Lab
	// ready is closed once the lab has started. Until then, its maps are still being written.
	ready   chan struct{}
	touched chan struct{}
	touch   func()
	tank    *Tank
	tankAt  string
	closing sync.Once
}

type labState struct {
	Links []linkState `json:"links"`
	Tank  tankState   `json:"tank"`
}

// linkSetting has a rate of 0 for no limit.
type linkSetting struct {
	A             string `json:"a"`
	B             string `json:"b"`
	Cut           bool   `json:"cut"`
	BitsPerSecond int64  `json:"bps"`
}

type linkState struct {
	linkSetting
	NormalBitsPerSecond int64 `json:"normal_bps"`
}

type tankState struct {
	Node  string  `json:"node"`
	State string  `json:"state"`
	Fill  float64 `json:"fill"`
}

func newControls(l *Lab) *controls {
	c := &controls{lab: l, ready: make(chan struct{}), touched: make(chan struct{})}
	c.touch = sync.OnceFunc(func() { close(c.touched) })
	return c
}

func (c *controls) enable(levelAt, pressureAt string) {
	c.tank, c.tankAt = newTank(c.lab.conns[levelAt], c.lab.conns[pressureAt]), levelAt
	close(c.ready)
}

// Tank needs the option Controls.
func (l *Lab) Tank() *Tank { return l.controls.tank }

// Touched is closed when a console first changes something. It needs the option Controls.
func (l *Lab) Touched() <-chan struct{} { return l.controls.touched }

func (c *controls) routes() []gateway.Route {
	return []gateway.Route{
		c.route(http.MethodGet, "", func(*gateway.Call) error { return nil }),
		c.route(http.MethodPut, "/link", c.setLink),
		c.route(http.MethodPut, "/tank", c.setTank),
	}
}

// route answers with the state that a change leaves.
func (c *controls) route(method, path string, change func(*gateway.Call) error) gateway.Route {
	return gateway.Route{Method: method, Path: console.LabPath + path, Access: gateway.Users, Serve: func(call *gateway.Call) error {
		select {
		case <-c.ready:
		default:
			return gateway.Refuse(api.CodeUnavailable, "the mesh is still starting; try again in a moment")
		}
		if err := change(call); err != nil {
			return err
		}
		return gateway.Answer(call, http.StatusOK, c.state())
	}}
}

func (c *controls) state() labState {
	s := labState{Links: []linkState{}, Tank: tankState{Node: c.tankAt}}
	s.Tank.State, s.Tank.Fill = c.tank.look()
	for _, l := range c.lab.topology.Links {
		shape, cut := c.lab.Link(l.A, l.B).State()
		s.Links = append(s.Links, linkState{linkSetting{min(l.A, l.B), max(l.A, l.B), cut, shape.BitsPerSecond}, l.BitsPerSecond})
	}
	return s
}

func (c *controls) setLink(call *gateway.Call) error {
	set, err := gateway.ReadJSON[linkSetting](call)
	link := c.lab.Link(set.A, set.B)
	switch {
	case err != nil:
		return err
	case link == nil:
		return gateway.Refuse(api.CodeNotFound, "no emulated link joins %.64q and %.64q; name the ends of one in the topology", set.A, set.B)
	}
	shape, _ := link.State()
	if rate := set.BitsPerSecond; rate != 0 && !c.isNormal(set) && (rate < leastBitsPerSecond || rate > mostBitsPerSecond) {
		return gateway.Refuse(api.CodeBadRequest, "bps is %d; give from %d to %d, or 0 for no limit", rate, leastBitsPerSecond, int64(mostBitsPerSecond))
	}
	c.touch()
	shape.BitsPerSecond = set.BitsPerSecond
	if link.SetShape(shape); set.Cut {
		link.Stall()
	} else {
		link.Resume()
	}
	return nil
}

func (c *controls) isNormal(set linkSetting) bool {
	for _, l := range c.lab.topology.Links {
		if otherEnd(l, set.A) == set.B && l.BitsPerSecond == set.BitsPerSecond {
			return true
		}
	}
	return false
}

func (c *controls) setTank(call *gateway.Call) error {
	set, err := gateway.ReadJSON[struct {
		Leaking bool `json:"leaking"`
	}](call)
	if err != nil {
		return err
	}
	if c.touch(); !set.Leaking {
		c.tank.endLeak(tankSound)
		return nil
	}
	if err := c.tank.Start(); err != nil {
		return err
	}
	c.tank.Leak(consoleLeak)
	return nil
}

// close frees the links, or the nodes would wait to drain into them.
func (c *controls) close() {
	c.closing.Do(func() {
		if c.tank != nil {
			c.tank.close()
		}
		for _, link := range c.lab.links {
			shape, _ := link.State()
			shape.BitsPerSecond = 0
			link.SetShape(shape)
			link.Resume()
		}
	})
}
