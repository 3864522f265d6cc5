package console_test

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/weir-mesh/weir/broker"
	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/lab"
	"github.com/weir-mesh/weir/internal/testmesh"
	"github.com/weir-mesh/weir/internal/topology"
)

const highLevel = `name: high
operators:
  level: {type: source, subject: plant.level}
  high:  {type: filter, in: level, where: value > 90}
  out:   {type: sink, in: high, subject: plant.high}
`

// visitor asks one node over HTTP. Its token is its user's name.
type visitor struct {
	t          *testing.T
	url, token string
}

func (v visitor) send(method, path, body string, header ...string) (status int, h http.Header, text string) {
	v.t.Helper()
	request, err := http.NewRequestWithContext(testmesh.Context(v.t), method, v.url+path, strings.NewReader(body))
	if err != nil {
		v.t.Fatal(err)
	}
	if v.token != "" {
		request.Header.Set("Authorization", "Bearer "+v.token)
	}
	for pair := range slices.Chunk(header, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		v.t.Fatal(err)
	}
	defer response.Body.Close()
	read, err := io.ReadAll(response.Body)
	if err != nil {
		v.t.Fatal(err)
	}
	return response.StatusCode, response.Header, string(read)
}

func ask[Reply any](v visitor, method, path, body string) (reply Reply) {
	v.t.Helper()
	status, _, text := v.send(method, "/console/api/"+path, body)
	if err := json.Unmarshal([]byte(text), &reply); err != nil || status != http.StatusOK {
		v.t.Fatalf("%s %s: got %d %s, with the error %v", method, path, status, text, err)
	}
	return reply
}

func startNode(t *testing.T, config broker.Config) *broker.Node {
	config.Name, config.Listen, config.HTTP, config.Logger = "control", "127.0.0.1:0", "127.0.0.1:0", slog.New(slog.DiscardHandler)
	node, err := broker.Start(context.Background(), config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = node.Close() })
	return node
}

func user(name string, queries bool, subjects ...string) broker.User {
	allowed := broker.Subjects{Allow: subjects}
	return broker.User{Name: name, TokenHash: fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(name))), Publish: allowed, Subscribe: allowed, Queries: queries}
}

func TestOnlyTheFilesNeedNoLogin(t *testing.T) {
	v := visitor{t: t, url: startNode(t, broker.Config{Users: []broker.User{user("admin", true, ">")}}).HTTPURL()}
	status, header, page := v.send(http.MethodGet, "/", "")
	if policy := header.Get("Content-Security-Policy"); status != http.StatusOK || !strings.Contains(policy, "script-src 'self';") || strings.Contains(policy, "unsafe") {
		t.Fatalf("the page has the status %d and the policy %q", status, policy)
	}
	for _, match := range regexp.MustCompile(`<(?:link|script)[^>]* (?:src|href)="([^"]+)"`).FindAllStringSubmatch(page, -1) {
		if status, header, _ := v.send(http.MethodGet, "/"+match[1], ""); status != http.StatusOK || strings.HasPrefix(header.Get("Content-Type"), "text/plain") {
			t.Errorf("%s has the status %d and the type %q", match[1], status, header.Get("Content-Type"))
		}
	}
	if status, _, _ := v.send(http.MethodGet, "/", "", "If-None-Match", header.Get("ETag")); status != http.StatusNotModified {
		t.Errorf("a page that the browser has is answered with %d", status)
	}
	for _, request := range []string{"GET session", "GET map", "GET subjects", "GET subscriptions", "GET lab", "POST why", "POST trace", "POST check"} {
		method, path, _ := strings.Cut(request, " ")
		if status, _, _ := v.send(method, "/console/api/"+path, "{}"); status != http.StatusUnauthorized {
			t.Errorf("%s with no login has the status %d", request, status)
		}
	}
}

func TestNoScriptTurnsTextIntoMarkup(t *testing.T) {
	scripts, sinks := os.DirFS("assets/js"), regexp.MustCompile(`(inner|outer|Adjacent)HTML|document\.write|DOMParser|eval\(|https?://[^w]`)
	err := fs.WalkDir(scripts, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		text, err := fs.ReadFile(scripts, name)
		if found := sinks.Find(text); found != nil {
			t.Errorf("%s uses %s", name, found)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}

func TestAUserSeesOnlyWhatIsItsToSee(t *testing.T) {
	node := startNode(t, broker.Config{Users: []broker.User{
		user("admin", true, ">"), user("engineer", true, "plant.>"), user("viewer", false, "plant.>"), user("clerk", true, "payroll.>"),
	}})
	nc, err := nats.Connect(node.URL(), nats.Token("admin"))
	if err != nil {
		t.Fatal(err)
	}
	defer nc.Close()
	testmesh.Submit(t, nc, highLevel)
	for _, subject := range []string{"plant.level", "payroll.total"} {
		if _, err := nc.SubscribeSync(subject); err != nil {
			t.Fatal(err)
		}
	}
	type sight struct{ subjects, subscriptions, operators string }
	look := func(name string) sight {
		v := visitor{t, node.HTTPURL(), name}
		var subjects, subscriptions, operators []string
		for _, s := range ask[api.SubjectList](v, http.MethodGet, "subjects", "").Subjects {
			subjects = append(subjects, s.Subject)
		}
		for _, s := range ask[api.SubscriptionList](v, http.MethodGet, "subscriptions", "").Subscriptions {
			subscriptions = append(subscriptions, s.Subject)
		}
		for _, q := range ask[api.MeshMap](v, http.MethodGet, "map", "").Nodes[0].Queries {
			operators = append(operators, q.Operators...)
		}
		return sight{strings.Join(subjects, " "), strings.Join(subscriptions, " "), strings.Join(operators, " ")}
	}
	testmesh.Eventually(t, "the admin sees all", func() bool {
		_, _ = nc.Publish("plant.level", []byte("1")), nc.Publish("payroll.total", []byte("1"))
		return look("admin") == sight{"payroll.total plant.level", "payroll.total plant.level", "high level out"}
	})
	for name, want := range map[string]sight{
		"engineer": {"plant.level", "plant.level", "high level out"},
		"viewer":   {"plant.level", "plant.level", ""},
		"clerk":    {"payroll.total", "payroll.total", ""},
	} {
		if got := look(name); got != want {
			t.Errorf("the %s sees %+v, want %+v", name, got, want)
		}
	}

	draft, _ := json.Marshal(api.CheckRequest{Text: highLevel})
	if status, _, _ := (visitor{t, node.HTTPURL(), "viewer"}).send(http.MethodPost, "/console/api/check", string(draft)); status != http.StatusForbidden {
		t.Errorf("the viewer's check has the status %d", status)
	}
	if fault := ask[api.CheckReply](visitor{t, node.HTTPURL(), "clerk"}, http.MethodPost, "check", string(draft)).Fault; fault == nil || !strings.Contains(fault.Message, "may not subscribe") {
		t.Errorf("the clerk's check finds %+v, want that it may not read the source", fault)
	}
}

func TestACheckFindsTheFaultOrTheChanges(t *testing.T) {
	v := visitor{t: t, url: startNode(t, broker.Config{}).HTTPURL()}
	for _, c := range []struct {
		old, new, changes string
		line              int
		restart           bool
	}{
		{old: "name: high", new: "# only a comment\nname: high"},
		{old: "> 90", new: "> 80", changes: "high.where=value > 80"},
		{old: "plant.high}", new: "plant.high, body: value}", changes: "out.body=value"},
		{old: "plant.high}", new: "plant.low}", restart: true},
		{old: "in: high,", new: "in: high, node: control,", restart: true},
		{old: "name: high", new: "name: high\nqos: {priority: 9}", restart: true},
		{old: "type: filter", new: "type: fliter", line: 4},
		{old: "in: high", new: "in: nothing", line: 5},
		{old: highLevel, new: "", line: 1},
	} {
		body, _ := json.Marshal(api.CheckRequest{Text: strings.Replace(highLevel, c.old, c.new, 1), Running: highLevel})
		got := ask[api.CheckReply](v, http.MethodPost, "check", string(body))
		switch {
		case c.line > 0 && (got.Fault == nil || got.Fault.Line != c.line):
			t.Errorf("%q: got the fault %+v, want one on line %d", c.new, got.Fault, c.line)
		case c.line == 0 && (len(got.Queries) != 1 || len(got.Queries[0].Operators) != 3 || strings.Join(got.Changes, ",") != c.changes || got.Restart != c.restart):
			t.Errorf("%q: got %+v with the fault %+v, want the changes %q and restart %v", c.new, got, got.Fault, c.changes, c.restart)
		}
	}
}

func TestOnlyALabHasControls(t *testing.T) {
	const cut = `{"a":"field","b":"control","cut":true,"bps":64000}`
	plain := visitor{t: t, url: startNode(t, broker.Config{}).HTTPURL()}
	if status, _, _ := plain.send(http.MethodPut, "/console/api/lab/link", cut); status != http.StatusNotFound || ask[*struct{}](plain, http.MethodGet, "lab", "") != nil {
		t.Errorf("a node on its own has controls, with the status %d", status)
	}

	line := topology.Topology{Nodes: []string{"field", "control"}, Links: []topology.Link{{A: "field", B: "control"}}}
	mesh, err := lab.Start(testmesh.Context(t), line, lab.Options{Controls: true})
	if err != nil {
		t.Fatal(err)
	}
	defer mesh.Close()
	v := visitor{t: t, url: mesh.Node("control").HTTPURL()}
	for body, want := range map[string]int{
		`{"a":"field","b":"nobody"}`: http.StatusNotFound, `{"a":"field","b":"control","bps":-1}`: http.StatusBadRequest, `{"delay":1}`: http.StatusBadRequest,
	} {
		if status, _, text := v.send(http.MethodPut, "/console/api/lab/link", body); status != want {
			t.Errorf("%s: got %d %s, want %d", body, status, text, want)
		}
	}
	if status, _, _ := v.send(http.MethodPut, "/console/api/lab/link", cut, "Sec-Fetch-Site", "cross-site"); status != http.StatusForbidden {
		t.Errorf("another site's page gets the status %d", status)
	}

	ask[struct{}](v, http.MethodPut, "lab/tank", `{"leaking":true}`)
	testmesh.Eventually(t, "a command to the valve ends the leak", func() bool {
		_ = mesh.Conn("control").Publish(lab.ValveSubject, nil)
		return ask[struct{ Tank struct{ State string } }](v, http.MethodGet, "lab", "").Tank.State != "leaking"
	})

	ask[struct{}](v, http.MethodPut, "lab/link", cut)
	if shape, stalled := mesh.Link("field", "control").State(); !stalled || shape.BitsPerSecond != 64000 {
		t.Errorf("the link has the shape %+v, and stalled is %v", shape, stalled)
	}
	testmesh.Eventually(t, "the map shows the field as unreachable", func() bool {
		nodes := ask[api.MeshMap](v, http.MethodGet, "map", "").Nodes
		return len(nodes) == 2 && nodes[1].State == api.NodeUnreachable
	})
}
