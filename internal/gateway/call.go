package gateway

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/nodeconn"
)

const (
	jsonType = "application/json"
	// askTimeout is beyond the longest that a node waits for others.
	askTimeout   = 2 * time.Minute
	writeTimeout = time.Minute
	// maxBodiesBytes bounds the bodies of all calls together. The first smallBodyBytes of each
	// are free, so that a flood of large events leaves room for an alarm.
	maxBodiesBytes = 64 << 20
	smallBodyBytes = 4 << 10
)

// Call is a request that has passed the guards. Its context also ends when the node stops, or its user is removed or changed.
type Call struct {
	W http.ResponseWriter
	R *http.Request
	// User is empty if the node has no users.
	User string

	gateway *Gateway
	// term is that of its login.
	term context.Context
	// anonymous is set if the node has users, and the route asked for none.
	anonymous bool
	streaming bool
	heldBytes int64
}

// Conn has the user's rights. All of the user's calls share it, so none may close it.
func (c *Call) Conn() (*nodeconn.Conn, error) {
	if c.anonymous {
		return nil, Refuse(codeUnauthorized, "this needs a login")
	}
	user, err := c.gateway.conns.of(c.term, c.User)
	if err != nil {
		return nil, err
	}
	return user.Conn, nil
}

// Ask sends a request to the node's API as the user, or no body if it is nil.
func Ask[Reply any](c *Call, subject string, request any) (reply Reply, err error) {
	conn, err := c.Conn()
	if err != nil {
		return reply, err
	}
	ctx, cancel := context.WithTimeout(c.R.Context(), askTimeout)
	defer cancel()
	return nodeconn.Call[Reply](ctx, conn, subject, request)
}

// Relay answers a call with the node's reply to a request.
func Relay(c *Call, subject string, request any) error {
	reply, err := Ask[json.RawMessage](c, subject, request)
	if err != nil {
		return err
	}
	return c.write(http.StatusOK, jsonType, append(reply, '\n'))
}

// Answer writes a value as JSON.
func Answer[T any](c *Call, status int, value T) error {
	body, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return c.write(status, jsonType, append(body, '\n'))
}

func (c *Call) write(status int, contentType string, body []byte) error {
	if contentType != "" {
		c.W.Header().Set("Content-Type", contentType)
	}
	writeBody(c.W, status, body)
	return nil
}

func writeBody(w http.ResponseWriter, status int, body []byte) {
	// The server's own deadline runs from the request, which may have waited long for the mesh.
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(writeTimeout))
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	w.WriteHeader(status)
	_, _ = w.Write(body) // a client that has left needs no answer
}

// Parameters refuses one that is not known, or is given twice.
func (c *Call) Parameters(known ...string) (map[string]string, error) {
	if c.R.URL.RawQuery == "" {
		return nil, nil
	}
	values, err := url.ParseQuery(c.R.URL.RawQuery)
	if err != nil {
		return nil, Refuse(api.CodeBadRequest, "the parameters cannot be read: %v; percent-encode their values, as curl's --data-urlencode does", err)
	}
	given := make(map[string]string, len(values))
	for _, name := range slices.Sorted(maps.Keys(values)) {
		switch {
		case len(known) == 0:
			return nil, Refuse(api.CodeBadRequest, "there is no parameter %.64q here, nor any other; leave it out", name)
		case !slices.Contains(known, name):
			return nil, Refuse(api.CodeBadRequest, "there is no parameter %.64q here; give any of %s, and percent-encode their values", name, strings.Join(known, ", "))
		case len(values[name]) > 1:
			return nil, Refuse(api.CodeBadRequest, "the parameter %s is given twice; remove one", name)
		}
		given[name] = values[name][0]
	}
	return given, nil
}

// Body reads the request's, of up to most bytes.
func (c *Call) Body(most int) ([]byte, error) {
	if encoding := c.R.Header.Get("Content-Encoding"); encoding != "" && !strings.EqualFold(encoding, "identity") {
		return nil, withStatus(http.StatusUnsupportedMediaType, Refuse(api.CodeUnsupported, "the body has the encoding %.40q; send it as it is", encoding))
	}
	if c.R.ContentLength > int64(most) {
		return nil, bodyTooLarge(most)
	}
	// Memory is taken as bytes arrive, so that a client holds none by merely promising them.
	end := most + 1
	if c.R.ContentLength >= 0 {
		end = int(c.R.ContentLength) + 1
	}
	body := make([]byte, 0, min(end, smallBodyBytes))
	for {
		n, err := c.R.Body.Read(body[len(body):cap(body)])
		switch body = body[:len(body)+n]; {
		case len(body) > most:
			return nil, bodyTooLarge(most)
		case errors.Is(err, io.EOF):
			return body, nil
		case errors.Is(err, os.ErrDeadlineExceeded):
			return nil, withStatus(http.StatusRequestTimeout, Refuse(api.CodeBadRequest, "the body came too slowly; send less at a time"))
		case err != nil:
			return nil, Refuse(api.CodeBadRequest, "the body cannot be read: %v; send it again", err)
		case len(body) == cap(body):
			more := min(len(body), end-len(body))
			if err := c.hold(more); err != nil {
				return nil, err
			}
			body = append(make([]byte, 0, len(body)+more), body...)
		}
	}
}

func bodyTooLarge(most int) error {
	return tooLarge("the body has over %d bytes; send it in parts", most)
}

// ReadJSON reads a body of up to 1 MiB, and refuses a member that T does not have.
func ReadJSON[T any](c *Call) (value T, err error) {
	body, err := c.Body(api.MaxDataBytes)
	if err != nil {
		return value, err
	}
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.DisallowUnknownFields()
	if err = decoder.Decode(&value); err == nil && len(bytes.TrimSpace(body[decoder.InputOffset():])) > 0 {
		err = errors.New("more follows its end")
	}
	if err != nil {
		return value, Refuse(api.CodeBadRequest, "the body cannot be read: %.200s; send one JSON object, as /v1/openapi.json describes it", strings.TrimPrefix(err.Error(), "json: "))
	}
	return value, nil
}

// hold counts bytes against the bound on all bodies, until release.
func (c *Call) hold(bytes int) error {
	if !c.gateway.bodies.take(int64(bytes)) {
		return Refuse(api.CodeLimit, "the node is reading %d MiB of requests already; try again, with fewer at once", maxBodiesBytes>>20)
	}
	c.heldBytes += int64(bytes)
	return nil
}

// release is for when the body is no longer held.
func (c *Call) release() {
	c.gateway.bodies.give(c.heldBytes)
	c.heldBytes = 0
}

// budget shares out a bounded amount.
type budget struct {
	most int64
	used atomic.Int64
}

func (b *budget) take(n int64) bool {
	if b.used.Add(n) > b.most {
		b.give(n)
		return false
	}
	return true
}

func (b *budget) give(n int64) { b.used.Add(-n) }
