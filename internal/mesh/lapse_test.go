package mesh

import (
	"testing"
	"time"

	"github.com/weir-mesh/weir/internal/api"
)

func TestALapseEndsWhenTheNodeReturnsThoughNoPathWillDo(t *testing.T) {
	w, a, b, c := storedPair(t)
	b.durable("quick", "x", "max-latency", "8ms")
	w.cut(c)
	if _, err := remove(a, api.RemoveRequest{Name: "quick", Here: true}); err != nil {
		t.Fatal(err)
	}
	w.mendCable(c)
	w.run(2 * time.Second)
	if out := a.store(kept("x", "1", 4)); out.Owed != 1 {
		t.Errorf("got %+v, and the origin lists %+v", out, a.listed("quick"))
	}
}
