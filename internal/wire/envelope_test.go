package wire

import (
	"bytes"
	"strconv"
	"testing"

	"github.com/cloudevents/sdk-go/binding/format/protobuf/v2/pb"
	"google.golang.org/protobuf/proto"
)

func TestTheEnvelopeIsWhatTheCloudEventsSDKWrites(t *testing.T) {
	for n, c := range map[uint64]struct {
		frame *Frame
		kind  string
	}{
		1:       {&Frame{}, TypeQM},
		22:      {&Frame{SentUs: 5, QmEvent: []byte("qm"), More: true}, TypeQM},
		1 << 63: {&Frame{Acked: 9, Batch: make([]byte, 70_000)}, TypeData},
	} {
		want, err := proto.Marshal(&pb.CloudEvent{
			Id: strconv.FormatUint(n, 10), Source: "end", SpecVersion: "1.0", Type: c.kind,
			Data: &pb.CloudEvent_BinaryData{BinaryData: Bytes(c.frame)},
		})
		if got := Wrap(nil, "end", n, c.frame); err != nil || !bytes.Equal(got, want) {
			t.Errorf("frame %d is wrapped as %.60x, want %.60x (%v)", n, got, want, err)
		}
		got := Frame{Batch: []byte("of the frame before"), Probe: true}
		if err := Unwrap(want, &got); err != nil || !bytes.Equal(Bytes(&got), Bytes(c.frame)) {
			t.Errorf("frame %d is not unwrapped as it was: %v", n, err)
		}
	}
}

// FuzzUnwrap holds Unwrap to the SDK's reading of whatever both accept.
func FuzzUnwrap(f *testing.F) {
	f.Add(Wrap(nil, "end", 1, &Frame{SentUs: 1, Batch: []byte("batch")}))
	f.Add([]byte{0x22, 0x7f})
	f.Fuzz(func(t *testing.T, message []byte) {
		var got, want Frame
		var ce pb.CloudEvent
		if Unwrap(message, &got) != nil || proto.Unmarshal(message, &ce) != nil || ce.GetBinaryData() == nil || len(ce.ProtoReflect().GetUnknown()) > 0 {
			return
		}
		if err := want.UnmarshalVT(ce.GetBinaryData()); err != nil || !bytes.Equal(Bytes(&got), Bytes(&want)) {
			t.Errorf("got %v, want %v (%v)", &got, &want, err)
		}
	})
}
