package broker

import (
	"context"
	"fmt"
	"log/slog"
	"regexp"
	"strings"
	"sync"
	"time"
)

// clientsOwnWords matches where the server quotes a failed login or bytes that
// it could not read. Either may hold a secret, such as a password given as a name.
var clientsOwnWords = regexp.MustCompile(`(?s)(authentication error|parser ERROR|maximum control line exceeded).*`)

// serverLog passes on what the server has to say of its clients.
type serverLog struct {
	log     *slog.Logger
	fatal   chan error
	started time.Time

	mu       sync.Mutex
	warnings throttle
}

func (l *serverLog) failure() error {
	select {
	case err := <-l.fatal:
		return err
	default:
		return nil
	}
}

func (l *serverLog) Fatalf(format string, args ...any) {
	err := fmt.Errorf(format, args...)
	for _, arg := range args {
		if cause, ok := arg.(error); ok {
			err = cause
		}
	}
	select {
	case l.fatal <- err:
	default:
	}
}

func (l *serverLog) Errorf(format string, args ...any) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.warnings.warn(l.log, time.Since(l.started), "NATS server", says(format, args))
}

func says(format string, args []any) slog.Attr {
	return slog.String("says", clientsOwnWords.ReplaceAllString(fmt.Sprintf(format, args...), "$1"))
}

func (l *serverLog) Warnf(format string, args ...any) {
	// The password is the tap's, which is never written down, and the option is none of the user's.
	if !strings.HasPrefix(format, "Plaintext passwords") && !strings.Contains(format, "`default_js_domain`") {
		l.Errorf(format, args...)
	}
}

func (l *serverLog) Noticef(format string, args ...any) {
	if strings.Contains(format, "Slow Consumer") {
		l.Errorf(format, args...)
	} else if l.log.Enabled(context.Background(), slog.LevelDebug) {
		l.log.Debug("NATS server", says(format, args))
	}
}

// Debugf and Tracef would quote clients' messages and logins.
func (*serverLog) Debugf(string, ...any) {}
func (*serverLog) Tracef(string, ...any) {}
