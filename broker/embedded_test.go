package broker

import (
	"io"
	"strings"
	"testing"
	"time"
)

func TestANodeStartsWithNoWarning(t *testing.T) {
	t.Parallel()
	for _, s := range []*site{newSite(t, "open"), guarded(t, Config{Name: "guarded"})} {
		if log := s.log.String(); strings.Contains(log, "level=WARN") {
			t.Errorf("it says:\n%s", log)
		}
	}
}

func TestAClientMayFallFurtherBehindThanATap(t *testing.T) {
	t.Parallel()
	s := newSite(t, "a")
	paused := rawClient(t, s, "SUB flood 1\r\n")
	defer paused.Close()
	const count = 16
	body := make([]byte, tapBacklog/2)
	for range count {
		s.publish("flood", body)
	}
	must(t, s.nc.FlushTimeout(patience))
	must(t, paused.SetReadDeadline(time.Now().Add(patience)))
	if got, err := io.CopyN(io.Discard, paused, int64(count*len(body))); err != nil {
		t.Errorf("it got %d bytes: %v", got, err)
	}
}

func TestJetStreamsSubjectsStayOnTheirNode(t *testing.T) {
	t.Parallel()
	s := line(t, "a", "b")
	all := s[1].subscribe(">")
	for _, subject := range []string{"$JS.API.INFO", "$KV.bucket.key", "$OBJ.bucket.name", "$OTHER"} {
		s[0].publish(subject, nil)
	}
	m := next(t, all)
	for isInbox(m.Subject) || strings.HasPrefix(m.Subject, "$WEIR.") {
		m = next(t, all)
	}
	if m.Subject != "$OTHER" {
		t.Errorf("%s crossed", m.Subject)
	}
}
