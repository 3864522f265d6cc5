package link

import (
	"slices"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/weir-mesh/weir/internal/wire"
)

func FuzzUnpackingAgreesWithTheGeneratedCode(f *testing.F) {
	full := wire.Bytes(&wire.DataEvent{
		Slot: 300, SubjectEdit: []byte("s"), ReplyEdit: []byte("r"), HeaderEdit: []byte("h"), Body: []byte("body"),
		Profile: &wire.Profile{Priority: 9}, Routes: []*wire.Route{{Path: []string{"a"}, Plain: true}, {Subscriptions: []uint64{7}}},
		SeqSteps: []int64{1, -200}, Publisher: new(uint64(1 << 60)), SerialStep: -1, TimeStep: 1 << 40, TimesUs: []uint64{0, 1000, 3},
		Trace: &wire.Trace{SpanId: []byte("span")}, HeaderInBody: 1, PieceOf: 2, Size: 3, Abandoned: true,
		Ordinals: []uint64{4}, AgedUs: -5, Skips: []uint64{6}, Proofs: []byte("proof"),
	})
	for end := range len(full) + 1 {
		f.Add(full[:end])
	}
	f.Fuzz(func(t *testing.T, message []byte) {
		var got unpacked
		if err := got.read(full); err != nil { // nothing of it may be left
			t.Fatal(err)
		}
		var want wire.DataEvent
		err, wantErr := got.read(message), want.UnmarshalVT(message)
		switch {
		case err == nil && wantErr != nil:
			t.Fatalf("it is read, want %v", wantErr)
		case err != nil && wantErr == nil && len(message) <= len(full) && slices.Equal(message, full[:len(message)]):
			t.Fatal(err)
		case err != nil:
			return // it is stricter about routes and numbers
		}
		if len(got.routes) != len(want.Routes) {
			t.Fatalf("got %d routes, want %d", len(got.routes), len(want.Routes))
		}
		for i, r := range want.Routes {
			if route, _ := readRoute(wire.Bytes(r)); !route.Equal(got.routes[i]) {
				t.Fatalf("got the route %+v, want %+v", got.routes[i], route)
			}
		}
		if want.Routes = nil; !proto.Equal(&got.DataEvent, &want) {
			t.Fatalf("got %v, want %v", &got.DataEvent, &want)
		}
	})
}
