package gateway

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/nats-io/nats.go"

	"github.com/weir-mesh/weir/internal/api"
)

// The codes that only HTTP has.
const (
	codeUnauthorized api.Code = "unauthorized"
	codeTimeout      api.Code = "timeout"
)

var statusOfCode = map[api.Code]int{
	api.CodeBadRequest:  http.StatusBadRequest,
	api.CodeUnsupported: http.StatusBadRequest,
	codeUnauthorized:    http.StatusUnauthorized,
	api.CodeForbidden:   http.StatusForbidden,
	api.CodeNotFound:    http.StatusNotFound,
	api.CodeConflict:    http.StatusConflict,
	api.CodeLimit:       http.StatusTooManyRequests,
	api.CodeFull:        http.StatusTooManyRequests,
	api.CodeUnavailable: http.StatusServiceUnavailable,
	api.CodeExpired:     http.StatusGatewayTimeout,
	codeTimeout:         http.StatusGatewayTimeout,
}

// problem is RFC 9457's, with no type but its status.
type problem struct {
	Title  string   `json:"title"`
	Status int      `json:"status"`
	Detail string   `json:"detail"`
	Code   api.Code `json:"code"`
}

// Refuse makes an error whose code decides the response's status, as that of the node's own refusals does.
func Refuse(code api.Code, format string, args ...any) error {
	return &api.Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

func tooLarge(format string, args ...any) error {
	return &api.Error{Code: api.CodeLimit, Permanent: true, Message: fmt.Sprintf(format, args...)}
}

// statusError has a status that says more than that of its code.
type statusError struct {
	error
	status int
}

func (e statusError) Unwrap() error { return e.error }

func withStatus(status int, err error) error { return statusError{err, status} }

func problemOf(err error) problem {
	p := problem{Detail: err.Error(), Code: api.CodeUnavailable}
	refusal, refused := errors.AsType[*api.Error](err)
	switch {
	case refused:
		p.Code = refusal.Code
	case errors.Is(err, nats.ErrMaxPayload):
		p.Code, p.Status, p.Detail = api.CodeLimit, http.StatusRequestEntityTooLarge, "the request is too large for the node; send less at a time"
	case errors.Is(err, context.DeadlineExceeded):
		p.Code = codeTimeout
	}
	if exact, ok := errors.AsType[statusError](err); ok {
		p.Status = exact.status
	} else if refused && refusal.Permanent {
		p.Status = http.StatusRequestEntityTooLarge
	} else if status, ok := statusOfCode[p.Code]; !ok {
		p.Status = http.StatusBadGateway // a responder's own
	} else if p.Status == 0 {
		p.Status = status
	}
	p.Title = http.StatusText(p.Status)
	return p
}

func (g *Gateway) writeProblem(w http.ResponseWriter, r *http.Request, err error) {
	p, h := problemOf(err), w.Header()
	if r.Context().Err() == nil { // else the client has left, and was not refused
		g.tally.refuse(p.Code)
	}
	switch {
	case p.Code == codeUnauthorized && r.Header.Get("X-Requested-With") != "":
		h.Set("WWW-Authenticate", `Bearer realm="weir"`) // for Basic, a browser would put its dialog over the page's own form
	case p.Code == codeUnauthorized:
		h.Set("WWW-Authenticate", `Basic realm="weir", charset="UTF-8"`)
	case p.Code == api.CodeFull:
		h.Set("Retry-After", "5")
	case p.Status == http.StatusTooManyRequests, p.Status == http.StatusServiceUnavailable:
		h.Set("Retry-After", "1")
	}
	h.Set("Content-Type", "application/problem+json")
	body, _ := json.Marshal(p) // it holds only strings and numbers
	writeBody(w, p.Status, append(body, '\n'))
}
