// Package gateway is a node's HTTP API. It is a client of the node, with a
// connection for each user that has the user's rights. Only events go in by another way, Node.Publish.
package gateway

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/gateway/tray"
	"github.com/weir-mesh/weir/internal/login"
	"github.com/weir-mesh/weir/internal/nodeconn"
)

// Node is what the gateway needs of its node. A user is "" on a node that has none.
type Node struct {
	// Address is the listener's, as it was configured. Open says that it reaches beyond loopback.
	Address string
	Open    bool
	// Logins is nil if the node has no users.
	Logins *login.Roster
	// Dial connects as a user whose login has been checked.
	Dial    func(user string) (*nodeconn.Conn, error)
	Healthy func() bool
	Metrics http.Handler
	// Publish returns once the guaranteed events are on disk. Its refusals are *api.Error.
	Publish    func(context.Context, Publication) (Accepted, error)
	StoreBytes int64
}

// Gateway is an http.Handler.
type Gateway struct {
	node                     Node
	mux                      http.ServeMux
	guard                    guard
	conns                    conns
	bodies, streams, waiting budget
	holders                  holders
	rack                     tray.Rack
	tally                    tally

	// life ends with Close, and with it every call.
	life context.Context
	end  context.CancelCauseFunc
	// mu keeps a call from starting once Close waits.
	mu    sync.RWMutex
	calls sync.WaitGroup
}

var (
	errClosing   = &api.Error{Code: api.CodeUnavailable, Message: "the node is shutting down; use another, or wait for it to come back"}
	errLoggedOut = Refuse(codeUnauthorized, "the user has been removed or changed; log in again")
)

// New serves routes, which are those of [Routes] and any others.
func New(node Node, routes []Route) *Gateway {
	g := &Gateway{node: node, guard: newGuard(node), conns: conns{dial: node.Dial, byUser: map[string]*userConn{}}}
	g.bodies.most, g.streams.most, g.waiting.most = maxBodiesBytes, maxStreams, maxWaiting
	g.holders.byName, g.tally.refused = map[holding]*holder{}, map[string]uint64{}
	g.life, g.end = context.WithCancelCause(context.Background())
	byPath := map[string]map[string]Route{}
	for _, r := range routes {
		if byPath[r.Path] == nil {
			byPath[r.Path] = map[string]Route{}
		}
		byPath[r.Path][r.Method] = r
	}
	for path, byMethod := range byPath {
		g.mux.HandleFunc(path, func(w http.ResponseWriter, r *http.Request) { g.dispatch(w, r, byMethod) })
	}
	g.mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) { g.writeProblem(w, r, noSuchPath(r.URL.Path)) })
	return g
}

func noSuchPath(path string) error {
	remedy := "/v1/openapi.json lists what there is"
	if strings.HasPrefix(path, "/v1/events") || strings.HasPrefix(path, "/v1/requests") {
		remedy = "end the path with one subject, whose tokens are joined by dots, as in /v1/events/plant.tank1.level"
	}
	return Refuse(api.CodeNotFound, "there is nothing at %.200q; %s", path, remedy)
}

func (g *Gateway) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	h := w.Header()
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Cache-Control", "no-store")
	h.Set("Cross-Origin-Resource-Policy", "same-origin")
	// A body that a publisher wrote must never run as one of this origin's pages.
	h.Set("Content-Security-Policy", "default-src 'none'; frame-ancestors 'none'; sandbox")
	g.mux.ServeHTTP(w, r)
}

func (g *Gateway) dispatch(w http.ResponseWriter, r *http.Request, byMethod map[string]Route) {
	method := r.Method
	if method == http.MethodHead {
		method = http.MethodGet
	}
	route, ok := byMethod[method]
	if !ok {
		allowed := strings.Join(slices.Sorted(maps.Keys(byMethod)), ", ")
		w.Header().Set("Allow", allowed)
		g.writeProblem(w, r, withStatus(http.StatusMethodNotAllowed, Refuse(api.CodeUnsupported, "%.200q takes no %.20s; use %s", r.URL.Path, r.Method, allowed)))
		return
	}
	if !g.begin() {
		g.writeProblem(w, r, errClosing)
		return
	}
	defer g.calls.Done()
	ctx, cancel := context.WithCancelCause(r.Context())
	defer cancel(nil)
	defer context.AfterFunc(g.life, func() { cancel(errClosing) })()

	c := &Call{W: w, R: r.WithContext(ctx), gateway: g, term: context.Background()}
	defer c.release()
	if err := g.serve(c, route, cancel); err != nil && !c.streaming {
		if g.life.Err() != nil {
			err = errClosing
		} else if c.term.Err() != nil {
			err = errLoggedOut
		}
		g.writeProblem(w, r, err)
	}
}

func (g *Gateway) serve(c *Call, route Route, cancel context.CancelCauseFunc) error {
	if err := g.guard.check(c.R, route.Access); err != nil {
		return err
	}
	if g.needsLogin(route.Access) {
		pass, err := identify(g.node.Logins, c.R)
		if err != nil {
			return err
		}
		c.User, c.term = pass.User, pass.Term
		defer context.AfterFunc(c.term, func() { cancel(errLoggedOut) })()
	}
	c.anonymous = g.node.Logins != nil && c.User == ""
	return route.Serve(c)
}

func (g *Gateway) needsLogin(access Access) bool {
	return g.node.Logins != nil && access != Anybody && (access != Scrapers || g.node.Open)
}

// identify takes a password as Basic, a token as Bearer, or a client certificate.
func identify(logins *login.Roster, r *http.Request) (login.Pass, error) {
	attempt := login.Attempt{TLS: r.TLS}
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		attempt.Token = strings.TrimSpace(token)
	} else {
		attempt.Name, attempt.Password, _ = r.BasicAuth()
	}
	pass, ok := logins.Identify(r.Context(), attempt)
	if !ok || pass.Term.Err() != nil {
		return pass, Refuse(codeUnauthorized, "log in as one of the node's users, with its password (Basic), its token (Bearer) or its certificate")
	}
	return pass, nil
}

func (g *Gateway) begin() bool {
	g.mu.RLock()
	defer g.mu.RUnlock()
	if g.life.Err() != nil {
		return false
	}
	g.calls.Add(1)
	return true
}

// Stop refuses new calls, and tells those that run to end.
func (g *Gateway) Stop() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.end(errClosing)
}

// Close waits for the calls to end, which one that writes to a stalled client does only once its socket is closed.
func (g *Gateway) Close() {
	g.Stop()
	g.calls.Wait()
	g.conns.close()
}
