package gateway

import (
	"context"
	"io"
	"net/http"
	"slices"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/schemas"
)

// Route is a row of the table. One under /v1/ is kept for ever, and must be in the OpenAPI document.
type Route struct {
	// Path is a pattern of http.ServeMux. GET serves HEAD too.
	Method, Path string
	Access       Access
	// Serve returns an error only if it has written nothing, or has begun a stream.
	Serve func(*Call) error
}

// Access says who may use a route.
type Access int

const (
	// Users log in, if the node has any. No other site's page is served.
	Users Access = iota
	// Scrapers log in only on a listener beyond loopback, and may know the node by any name.
	Scrapers
	// Anybody is for what tells nothing of the mesh.
	Anybody
)

// Routes are the API's.
func Routes() []Route { return slices.Concat(nodeRoutes, eventRoutes, subscriptionRoutes, queryRoutes) }

type addedKey struct{}

// WithRoutes has a node that is started with the context serve more routes.
func WithRoutes(ctx context.Context, routes ...Route) context.Context {
	return context.WithValue(ctx, addedKey{}, slices.Concat(AddedRoutes(ctx), routes))
}

// AddedRoutes are those of WithRoutes. Each replaces an earlier one with its method and path.
func AddedRoutes(ctx context.Context) []Route {
	routes, _ := ctx.Value(addedKey{}).([]Route)
	return routes
}

var nodeRoutes = []Route{
	{http.MethodGet, "/healthz", Anybody, serveHealth},
	{http.MethodGet, "/metrics", Scrapers, serveMetrics},
	{http.MethodGet, "/v1/openapi.json", Anybody, serveOpenAPI},
	{http.MethodGet, "/v1/status", Users, serveStatus},
}

func serveHealth(c *Call) error {
	if !c.gateway.node.Healthy() {
		return Refuse(api.CodeUnavailable, "not taking events")
	}
	_, _ = io.WriteString(c.W, "ok\n") // a client that has left needs no answer
	return nil
}

func serveMetrics(c *Call) error {
	c.gateway.node.Metrics.ServeHTTP(c.W, c.R)
	return nil
}

func serveOpenAPI(c *Call) error {
	return c.write(http.StatusOK, jsonType, []byte(schemas.OpenAPI()))
}

func serveStatus(c *Call) error { return Relay(c, api.SubjectStatus, nil) }
