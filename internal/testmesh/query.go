package testmesh

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/weir-mesh/weir/internal/api"
)

// Submit returns once the queries run.
func Submit(t testing.TB, nc *nats.Conn, texts ...string) {
	t.Helper()
	var request api.QuerySubmitRequest
	for _, text := range texts {
		request.Queries = append(request.Queries, api.QueryText{Text: text})
	}
	if _, err := api.Call[api.QuerySubmitReply](Context(t), nc, api.SubjectQuerySubmit, request); err != nil {
		t.Fatal(err)
	}
}

// ShowQuery asks as a client would.
func ShowQuery(t testing.TB, nc *nats.Conn, name string) api.Query {
	t.Helper()
	q, err := api.Call[api.Query](Context(t), nc, api.SubjectQueryShow, api.QueryRequest{Name: name})
	if err != nil {
		t.Fatal(err)
	}
	return q
}

// AwaitQuery returns the query once done is true of it. It asks again after a refusal, as the home may be out of reach.
func AwaitQuery(t testing.TB, nc *nats.Conn, name string, done func(api.Query) bool) api.Query {
	t.Helper()
	for ctx := Context(t); ; {
		q, err := api.Call[api.Query](Context(t), nc, api.SubjectQueryShow, api.QueryRequest{Name: name})
		if err == nil && done(q) {
			return q
		}
		select {
		case <-time.After(10 * time.Millisecond):
		case <-ctx.Done():
			t.Fatalf("gave up waiting for the query %s, which is %+v, with the error %v", name, q, err)
		}
	}
}

// Move returns once the operator runs on the node.
func Move(t testing.TB, nc *nats.Conn, name, operator, node string) {
	t.Helper()
	if _, err := api.Call[api.QuerySummary](Context(t), nc, api.SubjectQueryMove, api.QueryMoveRequest{Name: name, Operator: operator, Node: node}); err != nil {
		t.Fatalf("moving %s of %s to %s: %v", operator, name, node, err)
	}
	AwaitQuery(t, nc, name, func(q api.Query) bool {
		return q.Operators[operator].Node == node && q.Operators[operator].State == api.QueryRunning
	})
}

// Reading has the value n, and is dated n seconds into 2020.
func Reading(subject string, n int) *nats.Msg {
	return &nats.Msg{Subject: subject, Data: fmt.Appendf(nil, `{"value":%d,"unit":"l/s"}`, n), Header: nats.Header{
		"ce-specversion": {"1.0"}, "ce-type": {"reading"}, "ce-source": {"/" + subject}, "ce-id": {strconv.Itoa(n)},
		"ce-time": {time.Date(2020, 1, 1, 0, 0, n, 0, time.UTC).Format(time.RFC3339)},
	}}
}
