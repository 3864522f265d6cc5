package jet

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
)

// serverLog ends alive when the server gives up, so that nobody waits for an answer that will not come.
type serverLog struct {
	alive context.Context
	die   context.CancelCauseFunc
	// warning is the latest, which may explain a failure.
	warning atomic.Pointer[string]
}

func newServerLog() *serverLog {
	l := new(serverLog)
	l.alive, l.die = context.WithCancelCause(context.Background())
	l.warning.Store(new("it gives no reason"))
	return l
}

func (l *serverLog) Fatalf(format string, args ...any) { l.die(fmt.Errorf(format, args...)) }

func (l *serverLog) Errorf(format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	if strings.Contains(text, "DISABLED") || strings.Contains(text, "Critical write error") {
		l.Fatalf("%s", text)
	}
	l.Warnf("%s", text)
}

func (l *serverLog) Warnf(format string, args ...any) {
	l.warning.Store(new(strings.TrimSpace(fmt.Sprintf(format, args...))))
}

func (*serverLog) Noticef(string, ...any) {}
func (*serverLog) Debugf(string, ...any)  {}
func (*serverLog) Tracef(string, ...any)  {}
