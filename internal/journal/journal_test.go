package journal

import (
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/weir-mesh/weir/internal/wire"
)

func add(j *Journal, now time.Duration, subject, id string, trouble bool) {
	j.Add(now, now, trouble, &wire.Story{Subject: subject, Id: id})
}

func ids(stories []*wire.Story) []string {
	var out []string
	for _, s := range stories {
		out = append(out, s.Id)
	}
	return out
}

func TestFindGoesByPatternAndAge(t *testing.T) {
	var j Journal
	if got := j.Find(0, ">", 0); len(got) != 0 {
		t.Errorf("an empty journal tells %v", got)
	}
	add(&j, 1*time.Second, "tank.1", "a", false)
	add(&j, 2*time.Second, "tank.2", "b", true)
	add(&j, 3*time.Second, "pump.1", "c", false)
	for _, c := range []struct {
		pattern string
		since   time.Duration
		want    []string
	}{
		{pattern: ">", want: []string{"a", "b", "c"}},
		{pattern: "*.1", want: []string{"a", "c"}},
		{pattern: "tank.2", want: []string{"b"}},
		{pattern: "tank"},
		{pattern: ">", since: 2 * time.Second, want: []string{"b", "c"}},
		{pattern: ">", since: time.Second - 1},
	} {
		got := ids(j.Find(4*time.Second, c.pattern, c.since))
		if slices.Sort(got); !slices.Equal(got, c.want) {
			t.Errorf("%s since %v: got %v, want %v", c.pattern, c.since, got, c.want)
		}
	}
}

func TestAgeRunsFromWhenTheOriginTookTheEvent(t *testing.T) {
	var j Journal
	j.Add(time.Second, -2*time.Second, false, &wire.Story{Subject: "s"})
	for now, want := range map[time.Duration]uint64{time.Second: 3e6, time.Minute: 62e6} {
		if got := j.Find(now, "s", 0)[0].AgeUs; got != want {
			t.Errorf("at %v the age is %d µs, want %d", now, got, want)
		}
	}
}

func TestARingKeepsItsNewest(t *testing.T) {
	var j Journal
	var want []string
	for i := range 2*PerRing + 7 {
		add(&j, 0, "s", strconv.Itoa(i), false)
		want = slices.Insert(want, 0, strconv.Itoa(i))
		if got := ids(j.Find(0, "s", 0)); !slices.Equal(got, want[:min(len(want), PerRing)]) {
			t.Fatalf("after %d stories got %v, want the newest, newest first", i+1, got)
		}
	}
}

func TestALateAlarmOutlastsFloods(t *testing.T) {
	var j Journal
	add(&j, 0, "alarm", "late", true)
	for range 3 * PerRing {
		add(&j, 0, "alarm", "sampled", false)
		add(&j, 0, "bulk.1", "shed", true)
		add(&j, 0, "bulk.2", "shed", true)
	}
	if got := ids(j.Find(0, ">", 0)); len(got) != MaxAnswer || !slices.Contains(got, "late") {
		t.Errorf("got %v, want %d stories with the late alarm among them", got, MaxAnswer)
	}
}

func TestTheRingUsedLeastRecentlyMakesWay(t *testing.T) {
	var j Journal
	for i := range MaxRings {
		add(&j, 0, strconv.Itoa(i), "", true)
	}
	add(&j, 0, "0", "", true)
	add(&j, 0, "new", "", true)
	for subject, want := range map[string]int{"0": 2, "1": 0, "2": 1, "new": 1} {
		if got := len(j.Find(0, subject, 0)); got != want {
			t.Errorf("subject %s has %d stories, want %d", subject, got, want)
		}
	}
}

func TestSampledSubjectsDoNotPushOutALateEvent(t *testing.T) {
	var j Journal
	add(&j, 0, "alarm", "late", true)
	for i := range MaxRings {
		add(&j, 0, "sampled."+strconv.Itoa(i), "", false)
	}
	if got := j.Find(0, "alarm", 0); len(got) != 1 {
		t.Errorf("found %v", got)
	}
}
