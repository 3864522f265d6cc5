package main

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/pki"
	"github.com/weir-mesh/weir/internal/testmesh"
)

func runKeys(t *testing.T, args ...string) (code int, output string) {
	t.Helper()
	var out strings.Builder
	root := newRootCommand()
	root.SetArgs(append([]string{"keys"}, args...))
	root.SetOut(&out)
	root.SetErr(&out)
	return execute(t.Context(), root), out.String()
}

// keysMesh makes an authority with the nodes hub and lost.
func keysMesh(t *testing.T) (dir string, hub, lost *pki.Creds) {
	t.Helper()
	dir = t.TempDir()
	if _, err := pki.Init(dir, time.Now()); err != nil {
		t.Fatal(err)
	}
	issue := func(name string) *pki.Creds {
		issued, err := pki.Issue(dir, pki.Request{Name: name, Validity: time.Hour}, time.Now())
		if err != nil {
			t.Fatal(err)
		}
		return issued.Creds
	}
	return dir, issue("hub"), issue("lost")
}

// keysMockNode answers api.SubjectRevoke as a node with these credentials would.
func keysMockNode(t *testing.T, holder *pki.Holder) (url string) {
	t.Helper()
	url = testmesh.PlainNATS(t, "", "")
	nc, err := nats.Connect(url)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(nc.Close)
	_, err = nc.Subscribe(api.SubjectRevoke, func(msg *nats.Msg) {
		var request api.RevokeRequest
		err := json.Unmarshal(msg.Data, &request)
		if err == nil {
			_, err = holder.Adopt(request.List)
		}
		reply, _ := json.Marshal(api.RevokeReply{OK: true, Node: holder.Creds().Name, Number: holder.Trust().List().Number()})
		if err != nil {
			reply, _ = json.Marshal(api.Error{Message: err.Error(), Code: api.CodeBadRequest})
		}
		_ = msg.Respond(reply) // the command then fails, and the test with it
	})
	if err != nil || nc.Flush() != nil {
		t.Fatalf("the mock node did not subscribe: %v", err)
	}
	return url
}

func TestKeysRevokeReachesTheNode(t *testing.T) {
	dir, hub, lost := keysMesh(t)
	holder := pki.NewHolder(hub)
	code, output := runKeys(t, "revoke", dir, "lost", "-s", keysMockNode(t, holder))
	if code != exitOK || !strings.Contains(output, "node hub has it") || !holder.Trust().List().Revokes(lost.Serial) {
		t.Errorf("exit %d, %q; want hub to hold the revocation", code, output)
	}
}

func TestKeysPushDeliversWhatRevokeCouldNot(t *testing.T) {
	dir, hub, lost := keysMesh(t)
	deaf := testmesh.PlainNATS(t, "", "")
	if code, output := runKeys(t, "revoke", dir, "lost", "-s", deaf); code != exitOK || !strings.Contains(output, "weir keys push") {
		t.Errorf("revoke with no responder: exit %d, %q", code, output)
	}
	if code, output := runKeys(t, "push", dir, "-s", deaf); code != exitFailure {
		t.Errorf("push with no responder: exit %d, %q", code, output)
	}
	holder := pki.NewHolder(hub)
	code, output := runKeys(t, "push", dir, "--json", "-s", keysMockNode(t, holder))
	if want := `{"list":1,"delivered":true,"node":"hub"}` + "\n"; code != exitOK || output != want || !holder.Trust().List().Revokes(lost.Serial) {
		t.Errorf("exit %d, %q; want %q", code, output, want)
	}
}

func TestKeysRevokeFailsIfTheNodeRefuses(t *testing.T) {
	dir, _, _ := keysMesh(t)
	_, stranger, _ := keysMesh(t)
	for url, want := range map[string]string{
		keysMockNode(t, pki.NewHolder(stranger)): "another authority",
		testmesh.PlainNATS(t, "me", "secret"):    "refused the login",
	} {
		if code, output := runKeys(t, "revoke", dir, "lost", "-s", url); code != exitFailure || !strings.Contains(output, want) || !strings.Contains(output, "weir keys push") {
			t.Errorf("exit %d, %q; want a failure that says %q", code, output, want)
		}
	}
}
