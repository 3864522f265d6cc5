package adapter

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/url"
	"strconv"
	"time"
)

const (
	firstPause   = 250 * time.Millisecond
	longestPause = 30 * time.Second
	// maxRetryAfter bounds what a server may ask for.
	maxRetryAfter = 10 * time.Minute
	maxRedirects  = 5
	// excerptBytes of a refusal's body are logged.
	excerptBytes = 200
)

// endpoint is an adapter's URL.
type endpoint struct {
	url string
	// origin is all of the URL that may be shown: a webhook's path is often its secret.
	origin  string
	headers http.Header
	client  http.Client
}

func newEndpoint(c Config) (*endpoint, error) {
	u, _ := url.Parse(c.Poll + c.Push) // it has been checked
	trust, err := c.trust()
	if err != nil {
		return nil, err
	}
	e := &endpoint{url: u.String(), origin: u.Scheme + "://" + u.Host, headers: http.Header{"User-Agent": {"weir"}}}
	for name, value := range c.Headers {
		e.headers.Set(name, value)
	}
	e.client = http.Client{
		Timeout: cmp.Or(c.Timeout, defaultTimeout),
		Transport: &http.Transport{
			Proxy: http.ProxyFromEnvironment, TLSClientConfig: trust, IdleConnTimeout: 90 * time.Second, MaxResponseHeaderBytes: 64 << 10,
		},
		// Another host must not get the headers, and a POST that became a GET would pass for delivered.
		CheckRedirect: func(next *http.Request, via []*http.Request) error {
			if len(via) > maxRedirects || next.Method != via[0].Method || next.URL.Scheme != u.Scheme || next.URL.Host != u.Host {
				return http.ErrUseLastResponse
			}
			return nil
		},
	}
	return e, nil
}

// refusal is a response that is no success.
type refusal struct {
	origin     string
	status     int
	retryAfter time.Duration
	excerpt    string
}

func (r *refusal) Error() string {
	remedy := "see that server's log"
	switch {
	case r.status < http.StatusBadRequest:
		remedy = "give the URL that it redirects to"
	case r.status == http.StatusUnauthorized || r.status == http.StatusForbidden:
		remedy = "check the login in the adapter's headers"
	case r.status == http.StatusNotFound || r.status == http.StatusMethodNotAllowed:
		remedy = "check the URL's path"
	}
	return fmt.Sprintf("%s answers %d %s; %s", r.origin, r.status, http.StatusText(r.status), remedy)
}

// isForTheEvent reports whether the server would take other events, and never this one.
func (r *refusal) isForTheEvent() bool {
	switch r.status {
	case http.StatusBadRequest, http.StatusRequestEntityTooLarge, http.StatusUnsupportedMediaType, http.StatusUnprocessableEntity:
		return true
	}
	return false
}

// call returns a success, whose body must be closed. No error holds more of the URL than its origin.
func (e *endpoint) call(ctx context.Context, method string, header http.Header, body []byte) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, e.url, bytes.NewReader(body))
	if err != nil {
		return nil, e.unreachable(err)
	}
	maps.Copy(request.Header, header)
	maps.Copy(request.Header, e.headers)
	request.Host = cmp.Or(e.headers.Get("Host"), request.Host)
	response, err := e.client.Do(request)
	if err != nil {
		return nil, e.unreachable(err)
	}
	if response.StatusCode/100 == 2 {
		return response, nil
	}
	defer response.Body.Close()
	excerpt, _ := io.ReadAll(io.LimitReader(response.Body, excerptBytes)) // the status says enough
	return nil, &refusal{e.origin, response.StatusCode, retryAfter(response.Header.Get("Retry-After"), time.Now()), string(excerpt)}
}

func (e *endpoint) unreachable(err error) error {
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("%s has not answered within %v; see that server, or raise the adapter's timeout", e.origin, e.client.Timeout)
	}
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		err = withURL.Err
	}
	return fmt.Errorf("%s cannot be reached: %.300w; check the URL, and that the server runs", e.origin, err)
}

func retryAfter(header string, now time.Time) time.Duration {
	if seconds, err := strconv.ParseUint(header, 10, 32); err == nil {
		return min(time.Duration(seconds)*time.Second, maxRetryAfter)
	}
	if at, err := http.ParseTime(header); err == nil {
		return min(max(at.Sub(now), 0), maxRetryAfter)
	}
	return 0
}

// backoff doubles a pause with each failure in a row. Its zero value has seen none.
type backoff struct{ pause time.Duration }

// after is jittered, so that the nodes which share a server do not all return at once.
func (b *backoff) after(err error) time.Duration {
	b.pause = min(max(2*b.pause, firstPause), longestPause)
	pause := b.pause/2 + rand.N(b.pause/2)
	if r, ok := errors.AsType[*refusal](err); ok {
		return max(pause, r.retryAfter)
	}
	return pause
}

// excerptOf is for the log.
func excerptOf(err error) []any {
	if r, ok := errors.AsType[*refusal](err); ok && r.excerpt != "" {
		return []any{"body", r.excerpt}
	}
	return nil
}
