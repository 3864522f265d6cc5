package broker

import (
	"fmt"
	"log/slog"

	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/group"
	"github.com/weir-mesh/weir/internal/mesh"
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

// checkAnswerIsConfined refuses a confidential request whose answer would not be sealed.
func (c *core) checkAnswerIsConfined(request *event.Event) error {
	if request.Group == "" || request.Reply == "" {
		return nil
	}
	var within string
	switch back, passedOn := mesh.ParseReturn(request.Reply); {
	case passedOn:
		within = back.Group
	case isInbox(request.Reply):
		return nil
	default:
		within = c.intake.lookUp([]byte(request.Reply)).topic.Confidentiality
	}
	if !group.Within(within, request.Group) {
		return fmt.Errorf("it is kept within group %s, and an answer on %.200q would not be; ask for it on an inbox under %s>, or give that subject a confidential topic on both nodes",
			request.Group, request.Reply, mesh.InboxPrefix)
	}
	return nil
}

// warnOfForeignTopics does not refuse them, since a mesh's nodes may share one list of topics.
func warnOfForeignTopics(config Config, log *slog.Logger) {
	for _, t := range config.Topics {
		if t.Confidentiality != "" && !group.Member(config.Groups, t.Confidentiality) {
			log.Warn("this node is not in a topic's group, so it refuses what its clients publish there; check the spelling",
				"topic", t.Subject, "confidentiality", t.Confidentiality, "groups", config.Groups)
		}
	}
}
