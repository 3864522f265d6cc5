package coords

import (
	"math"
	"strconv"
	"testing"
	"time"

	"github.com/weir-mesh/weir/internal/wire"
	"github.com/weir-mesh/weir/placement/internal/space"
)

func TestAClaimToTheLastRoundOrChartWearsOff(t *testing.T) {
	var ghosts []*wire.OverlayLandmark
	chart := &wire.OverlayChart{Edition: math.MaxUint64}
	for id := range uint64(maxLandmarks) {
		ghosts = append(ghosts, &wire.OverlayLandmark{Id: id})
		chart.Ids, chart.Spots = append(chart.Ids, id), append(chart.Spots, space.Spot{}.Wire())
	}
	for name, lie := range map[string]*wire.OverlayGossip{
		"round":        {Round: math.MaxUint64, Landmarks: ghosts},
		"nearly spent": {Round: spent - 2, Landmarks: ghosts},
		"chart":        {Chart: chart, Landmarks: ghosts},
	} {
		var now time.Duration
		line := make([]*Finder, 5)
		for i := range line {
			line[i] = New(0, strconv.Itoa(i))
			for _, j := range []int{i - 1, i + 1} {
				if j >= 0 && j < len(line) {
					line[i].SetLink(0, strconv.Itoa(j), 10_000)
				}
			}
		}
		run := func(d time.Duration) {
			for end := now + d; now < end; {
				next := end
				for i, f := range line {
					f.Tick(now, func(peer string) {
						g := f.News(peer)
						if j, err := strconv.Atoi(peer); err == nil && g != nil {
							if err := Check(g); err != nil {
								t.Fatalf("%s: %v", name, err)
							}
							line[j].Receive(now, strconv.Itoa(i), g)
						}
					})
				}
				for _, f := range line {
					next = min(next, f.Due())
				}
				now = max(next, now+time.Millisecond)
			}
		}
		run(time.Minute)
		line[0].SetLink(now, "liar", 1)
		line[0].Receive(now, "liar", lie)
		line[0].DropLink("liar")
		run(4*roundEvery + roundEvery/2)
		for i, f := range line {
			if f.round >= nearlySpent || len(f.landmarks) != len(line) || !f.charted() || f.chart.hash != line[0].chart.hash || f.chart.edition >= nearlySpent || !f.Settled() {
				t.Errorf("%s: node %d is in round %d, with %d landmarks and edition %d", name, i, f.round, len(f.landmarks), f.chart.edition)
			}
		}
	}
}
