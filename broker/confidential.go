package broker

import (
	"fmt"

	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/group"
)

// confine gives an event the group that it names. That must lie within the one
// that its topic or its request has, if there is one.
func (c *core) confine(e *event.Event, within, named string) error {
	switch e.Group = named; {
	case within != "" && !group.Within(named, within):
		e.Group = within
		return fmt.Errorf("its confidentiality is %s, but it must stay within group %s, as its topic or its request says; leave the attribute out", named, within)
	case named != "" && !group.Member(c.mesh.Groups(), named):
		return fmt.Errorf("its confidentiality is %s, but node %s is not in that group; publish it on a node that is", named, c.name)
	}
	return nil
}
