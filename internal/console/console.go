// Package console serves the pages in which an operator looks at the mesh.
// They are the files in assets, as they are: nothing builds them.
package console

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"embed"
	"fmt"
	"io/fs"
	"net/http"
	"path"
	"strings"
	"sync"
	"time"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/gateway"
)

const (
	// apiPath holds what only the console asks for, and may change in any release.
	apiPath = "/console/api/"
	// LabPath is where an emulated mesh adds its controls.
	LabPath = apiPath + "lab"

	// policy admits only the node's own files, and no string as markup or script.
	policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
		"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
)

//go:embed assets
var assets embed.FS

// contentTypes does not go by the system's table, which on Windows may call scripts text.
var contentTypes = map[string]string{
	".html": "text/html; charset=utf-8",
	".css":  "text/css; charset=utf-8",
	".js":   "text/javascript; charset=utf-8",
	".svg":  "image/svg+xml",
}

// Routes are the console's files, which need no login, and its requests.
func Routes() []gateway.Route {
	relay := func(name, subject string) gateway.Route {
		return gateway.Route{Method: http.MethodGet, Path: apiPath + name, Serve: func(c *gateway.Call) error { return gateway.Relay(c, subject, nil) }}
	}
	routes := []gateway.Route{
		relay("session", api.SubjectConsoleSession),
		relay("map", api.SubjectConsoleMap),
		relay("subjects", api.SubjectConsoleSubjects),
		relay("subscriptions", api.SubjectConsoleSubscriptions),
		{Method: http.MethodPost, Path: apiPath + "why", Serve: relayBody[api.WhyRequest](api.SubjectWhy)},
		{Method: http.MethodPost, Path: apiPath + "trace", Serve: relayBody[api.TraceRequest](api.SubjectTrace)},
		{Method: http.MethodPost, Path: apiPath + "check", Serve: relayBody[api.CheckRequest](api.SubjectConsoleCheck)},
		{Method: http.MethodGet, Path: LabPath, Serve: func(c *gateway.Call) error { return gateway.Answer[*struct{}](c, http.StatusOK, nil) }},
	}
	for urlPath, load := range files() {
		routes = append(routes, gateway.Route{Method: http.MethodGet, Path: urlPath, Access: gateway.Anybody, Serve: func(c *gateway.Call) error {
			load().serve(c.W, c.R)
			return nil
		}})
	}
	return routes
}

func relayBody[Request any](subject string) func(*gateway.Call) error {
	return func(c *gateway.Call) error {
		request, err := gateway.ReadJSON[Request](c)
		if err != nil {
			return err
		}
		return gateway.Relay(c, subject, request)
	}
}

// files holds each asset by its path. It is read and compressed when it is first asked for.
var files = sync.OnceValue(func() map[string]func() file {
	byPath := map[string]func() file{}
	_ = fs.WalkDir(assets, "assets", func(name string, entry fs.DirEntry, _ error) error { // embedded files cannot fail
		urlPath := "/console" + strings.TrimPrefix(name, "assets")
		if urlPath == "/console/index.html" {
			urlPath = "/{$}"
		}
		if !entry.IsDir() {
			byPath[urlPath] = sync.OnceValue(func() file { return readFile(name) })
		}
		return nil
	})
	return byPath
})

type file struct {
	contentType, hash string
	plain, gzipped    []byte
}

func readFile(name string) file {
	plain, _ := assets.ReadFile(name) // it was listed
	var gzipped bytes.Buffer
	w := gzip.NewWriter(&gzipped)
	_, _ = w.Write(plain) // a buffer takes all
	_ = w.Close()
	sum := sha256.Sum256(plain)
	f := file{contentType: contentTypes[path.Ext(name)], hash: fmt.Sprintf("%x", sum[:8]), plain: plain, gzipped: gzipped.Bytes()}
	if f.contentType == "" {
		f.contentType = "text/plain; charset=utf-8"
	}
	return f
}

func (f file) serve(w http.ResponseWriter, r *http.Request) {
	h, body := w.Header(), f.plain
	h.Set("Content-Type", f.contentType)
	h.Set("Content-Security-Policy", policy)
	h.Set("Referrer-Policy", "same-origin")
	h.Set("Cache-Control", "no-cache")
	h.Set("ETag", `W/"`+f.hash+`"`)
	h.Set("Vary", "Accept-Encoding")
	if strings.Contains(r.Header.Get("Accept-Encoding"), "gzip") {
		h.Set("Content-Encoding", "gzip")
		body = f.gzipped
	}
	http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(body))
}
