package mesh

import (
	"testing"
	"time"
)

// A topic may compute the quality from the data, and the source is among the sealed headers.
func TestAnOutsiderIsNotToldTheQualityOrTheSourceOfAConfidentialEvent(t *testing.T) {
	l := newSecuredLine(t)
	outsider := l.x.require("x", "sources", "1")
	o := Offered{Source: []byte("hush")}
	if err := o.Set("quality", "0.37"); err != nil {
		t.Fatal(err)
	}
	l.a.offer(secret("1"), o)
	l.run(time.Second)
	outsider.explains(t, "rejected gd confidentiality")
	for _, s := range l.x.own.receivers[outsider.id].sightings {
		if s.report.Quality != 0 || s.source == "hush" {
			t.Errorf("it is told %v", s.report)
		}
	}
}
