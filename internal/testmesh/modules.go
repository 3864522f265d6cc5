package testmesh

import (
	"fmt"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/module"
)

// AddType adds a type with one module, and returns once every node knows it. More is the rest of its descriptor, in YAML.
func AddType(t testing.TB, nc *nats.Conn, name string, code []byte, more string) {
	t.Helper()
	digest := module.Digest(code)
	for offset := 0; offset < len(code); offset += api.UploadPieceBytes {
		piece := api.OperatorUploadRequest{Digest: digest, Size: len(code), Offset: offset, Data: code[offset:min(offset+api.UploadPieceBytes, len(code))]}
		if _, err := api.Call[api.OperatorUploadReply](Context(t), nc, api.SubjectOperatorsUpload, piece); err != nil {
			t.Fatal(err)
		}
	}
	descriptor := fmt.Sprintf("type: %s\nversion: 1.0.0\nimplementations: {only: {digest: %q}}\n%s", name, digest, more)
	if reply, err := api.Call[api.OperatorAddReply](Context(t), nc, api.SubjectOperatorsAdd, api.OperatorAddRequest{Descriptor: descriptor}); err != nil || reply.Added == nil {
		t.Fatalf("adding %s gave %+v and %v", name, reply, err)
	}
}

// Through is a query that leads the subject NAME.in through the operator work, to NAME.out. Work is that one's keys, such as "type: tally".
func Through(name, work string) string {
	return fmt.Sprintf(`name: %[1]s
operators:
  in:   {type: source, subject: %[1]s.in}
  work: {in: in, %[2]s}
  out:  {type: sink, in: work, subject: %[1]s.out}
`, name, work)
}
