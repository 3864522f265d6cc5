package gateway_test

import (
	"encoding/json"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/weir-mesh/weir/broker"
	"github.com/weir-mesh/weir/internal/gateway"
	"github.com/weir-mesh/weir/schemas"
)

type operation struct {
	Parameters []struct{ Name, In string }
	Responses  map[string]struct{ Content map[string]json.RawMessage }
}

// operations are the document's, by "METHOD PATH".
var operations = sync.OnceValue(func() map[string]operation {
	var document struct {
		Paths map[string]map[string]json.RawMessage
	}
	if err := json.Unmarshal([]byte(schemas.OpenAPI()), &document); err != nil {
		panic(err)
	}
	all := map[string]operation{}
	for path, item := range document.Paths {
		for method, raw := range item {
			if o := new(operation); method != "parameters" && json.Unmarshal(raw, o) == nil {
				all[strings.ToUpper(method)+" "+path] = *o
			}
		}
	}
	return all
})

var (
	compiling sync.Mutex
	compiler  = sync.OnceValue(func() *jsonschema.Compiler {
		c := jsonschema.NewCompiler()
		document, err := jsonschema.UnmarshalJSON(strings.NewReader(schemas.OpenAPI()))
		if err != nil || c.AddResource("urn:openapi", document) != nil {
			panic(err)
		}
		return c
	})
	lastSegment = regexp.MustCompile(`^(/v1/\w+)/[^/]+$`)
)

// checkAgainstDocument holds each response that a test gets to the schema of its operation and status.
func checkAgainstDocument(t testing.TB, request *http.Request, r response) {
	t.Helper()
	for _, last := range []string{"$1/{name}", "$1/{subject}"} {
		path := lastSegment.ReplaceAllString(request.URL.Path, last)
		o, ok := operations()[request.Method+" "+path]
		status, kind := strconv.Itoa(r.status), r.header.Get("Content-Type")
		if _, listed := o.Responses[status]; ok && !listed && r.status < http.StatusBadRequest {
			t.Errorf("%s gave %s, which the document does not list", r.asked, status)
		}
		if o.Responses[status].Content[kind] == nil || !strings.HasSuffix(kind, "json") {
			continue
		}
		pointer := []string{"paths", path, strings.ToLower(request.Method), "responses", status, "content", kind, "schema"}
		for i, token := range pointer {
			pointer[i] = url.PathEscape(strings.ReplaceAll(token, "/", "~1"))
		}
		compiling.Lock()
		schema, err := compiler().Compile("urn:openapi#/" + strings.Join(pointer, "/"))
		compiling.Unlock()
		must(t, err)
		value, err := jsonschema.UnmarshalJSON(strings.NewReader(r.body))
		must(t, err)
		if err := schema.Validate(value); err != nil {
			t.Errorf("%s gave %.300s, against the document: %v", r.asked, r.body, err)
		}
	}
}

func TestTheDocumentHasEveryRouteAndNoOther(t *testing.T) {
	var served []string
	for _, r := range gateway.Routes() {
		served = append(served, r.Method+" "+r.Path)
		if _, ok := operations()[r.Method+" "+r.Path]; !ok {
			t.Errorf("%s %s is not in the document", r.Method, r.Path)
		}
	}
	for name := range operations() {
		if !slices.Contains(served, name) {
			t.Errorf("%s is in the document, and is not served", name)
		}
	}
	var described []string
	for _, p := range operations()["GET /v1/events/{subject}"].Parameters {
		if p.In == "query" {
			described = append(described, p.Name)
		}
	}
	if !slices.Equal(described, gateway.StreamParameters) {
		t.Errorf("the document gives a stream the parameters %v, and it has %v", described, gateway.StreamParameters)
	}
	if got := start(t, broker.Config{}).do("GET /v1/openapi.json", "").is(http.StatusOK); got.body != schemas.OpenAPI() {
		t.Errorf("the node serves another document: %.200s", got.body)
	}
}
