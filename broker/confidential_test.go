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
