package broker

import (
	"crypto/tls"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/weir-mesh/weir/internal/login"
)

// web serves health and metrics.
type web struct {
	listener net.Listener // nil if HTTP is off
	scheme   string
	server   http.Server
	serving  sync.WaitGroup
}

func listenForHTTP(address string, c *core, metrics http.Handler, log *slog.Logger) (*web, error) {
	if address == httpOff {
		return new(web), nil
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, cannotListen("http", address, err)
	}
	scheme := "http"
	if isOpen(address) && c.server.logins != nil {
		metrics = requireLogin(c.server.logins, metrics)
	}
	if isOpen(address) && c.server.tls != nil {
		listener, scheme = tls.NewListener(listener, c.server.tls), "https"
	}
	routes := http.NewServeMux()
	routes.Handle("GET /metrics", metrics)
	routes.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		if !c.Healthy() {
			http.Error(w, "not taking events", http.StatusServiceUnavailable)
			return
		}
		_, _ = io.WriteString(w, "ok\n") // a client that has left needs no answer
	})
	return &web{listener: listener, scheme: scheme, server: http.Server{
		Handler: routes, ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelWarn),
		ReadTimeout: 30 * time.Second, WriteTimeout: time.Minute, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10,
	}}, nil
}

// requireLogin takes a password as Basic, a token as Bearer, or a client certificate.
func requireLogin(logins *login.Directory, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		attempt := login.Attempt{TLS: r.TLS}
		if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
			attempt.Token = strings.TrimSpace(token)
		} else {
			attempt.Name, attempt.Password, _ = r.BasicAuth()
		}
		if _, ok := logins.Identify(r.Context(), attempt); !ok {
			w.Header().Set("WWW-Authenticate", `Basic realm="weir", charset="UTF-8"`)
			http.Error(w, "log in as one of the node's users, with its password (Basic), its token (Bearer) or its certificate", http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, r)
	})
}

func (w *web) Serve() {
	if w.listener != nil {
		w.serving.Go(func() { _ = w.server.Serve(w.listener) }) // it ends only by Close
	}
}

func (w *web) Close() error {
	if w.listener == nil {
		return nil
	}
	err := w.server.Close()
	_ = w.listener.Close() // in case Serve never had it
	w.serving.Wait()
	return err
}
