package broker

import (
	"strings"
	"testing"
	"time"
)

func TestAConfidentialRequestNeedsAReplySubjectThatIsSealed(t *testing.T) {
	s := startSite(t, Config{Groups: []string{"ops"}, Topics: []Topic{{Subject: "sealed.>", Confidentiality: "ops"}}}, time.Now)
	responder := s.private("x")
	for _, reply := range []string{"open.answer", "sealed.answer"} {
		answers := s.listen(reply, "")
		m := message("x", []byte(reply), "ce-confidentiality", "ops")
		m.Reply = reply
		must(t, s.nc.PublishMsg(m))
		if reply == "sealed.answer" {
			expect(t, responder, reply)
		} else if got := string(next(t, answers).Data); !strings.Contains(got, "would not be") {
			t.Errorf("got %s", got)
		}
	}
}

func TestANarrowerTopicKeepsAWiderOnesConfidentiality(t *testing.T) {
	outsider := newSite(t, "outsider")
	member := startSite(t, Config{Name: "member", Groups: []string{"ops"}, Peers: []string{outsider.LinkAddr()}, Topics: []Topic{
		{Subject: "plant.>", Confidentiality: "ops"}, {Subject: "plant.*.alarm", Priority: new(9)}, {Subject: "typo", Confidentiality: "osp"},
	}}, time.Now)
	settle(outsider, member)
	sub := outsider.subscribe("*.*.alarm")
	member.publish("plant.tank.alarm", []byte("secret"))
	member.publish("office.door.alarm", []byte("open"))
	expect(t, sub, "open")
	member.awaitLog("confidentiality=osp")
}
