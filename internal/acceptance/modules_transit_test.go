package acceptance

import (
	"bytes"
	"io"
	"net"
	"slices"
	"sync"
	"testing"

	"github.com/weir-mesh/weir/broker"
	"github.com/weir-mesh/weir/internal/testmesh"
	"github.com/weir-mesh/weir/internal/wasm/wasmtest"
)

// spoiler flips one bit of the first stretch of a text that it sees pass.
type spoiler struct {
	to   io.Writer
	text []byte
	once *sync.Once
}

func (s spoiler) Write(data []byte) (int, error) {
	for stretch := range slices.Chunk(s.text, 32) {
		if at := bytes.Index(data, stretch); at >= 0 {
			s.once.Do(func() { data[at] ^= 1 })
			break
		}
	}
	return s.to.Write(data)
}

// spoilingProxy returns an address that leads to target, and damages some of a text on its way back.
func spoilingProxy(t *testing.T, target string, text []byte) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { listener.Close() })
	var once sync.Once
	go func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			far, err := net.Dial("tcp", target)
			if err != nil {
				near.Close()
				continue
			}
			pass := func(to io.Writer, from net.Conn) {
				_, _ = io.Copy(to, from)
				near.Close()
				far.Close()
			}
			go pass(far, near)
			go pass(spoiler{near, text, &once}, far)
		}
	}()
	return listener.Addr().String()
}

func TestAPieceThatIsDamagedInTransitIsFetchedAgain(t *testing.T) {
	t.Parallel()
	filler := noise(30 << 10) // which no compression changes
	tally := wasmtest.Tally()
	tally.Data = string(filler)
	desk := testmesh.StartWith(t, broker.Config{Name: "desk"})
	field := testmesh.StartWith(t, broker.Config{Name: "field", Peers: []string{spoilingProxy(t, desk.LinkAddr(), filler)}})
	testmesh.AwaitRoutes(t, desk, field)
	testmesh.AddType(t, connectTo(t, desk), "tally", tally.Bytes(), "")

	nc := connectTo(t, field)
	testmesh.Submit(t, nc, testmesh.Through("count", "type: tally, node: field"))
	if got, dropped := tallyAt(t, nc)(), listTypes(t, nc).DroppedParcels; got != "1" || dropped == 0 {
		t.Errorf("got %s with %d parcels dropped, want 1 with some", got, dropped)
	}
}
