package nodeconn

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/nats-io/nats.go"

	"github.com/weir-mesh/weir/internal/access"
	"github.com/weir-mesh/weir/internal/group"
	"github.com/weir-mesh/weir/internal/natsevent"
)

// Admit says why msg, which natsevent encoded, must not be sent to the node. Its
// own refusal of a confidential event would come too late: by then its NATS
// server has given the event to the plain subscribers there.
func (s *Session) Admit(msg *nats.Msg) error {
	if s.publish != nil && natsevent.CanBeKept(msg.Subject) && !s.publish.Has(msg.Subject) {
		return access.CannotPublish(s.user, msg.Subject)
	}
	named, within := strings.TrimSpace(natsevent.Attribute(msg, "confidentiality")), s.topicOf(msg.Subject).within
	switch kept := cmp.Or(named, within); {
	case kept == "":
		return nil
	case s.noNode != nil:
		return fmt.Errorf("an event that is confidential to group %s was not sent: %w", kept, s.noNode)
	case within != "" && !group.Within(kept, within):
		return fmt.Errorf("an event that is confidential to group %s was not sent, as the topic of %s keeps it within group %s; leave its confidentiality out",
			kept, msg.Subject, within)
	case len(s.groups) == 0:
		return fmt.Errorf("an event that is confidential to group %s was not sent, as the node is in no group, or runs a release that cannot seal it; publish on a node of that group", kept)
	case !group.Member(s.groups, kept):
		return fmt.Errorf("an event that is confidential to group %s was not sent, as the node is only in %s; publish on a node of that group",
			kept, strings.Join(s.groups, ", "))
	}
	return nil
}
