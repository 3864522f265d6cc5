package lab

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
)

// The subjects of the tank, which are those of examples/leak.yaml.
const (
	levelSubject    = "plant.tank1.level"
	pressureSubject = "plant.tank1.pressure"
	ValveSubject    = "plant.tank1.valve"
)

const (
	gaugeEvery = 100 * time.Millisecond
	// The readings are those of a full tank, times how full it is.
	fullLevel, fullPressure = 64, 4.2
	// Below lowFill, both are under the query's limits, even with their noise.
	lowFill, leastFill = 0.31, 0.05
	// refill is the share of what it lacks that the tank regains with each reading.
	refill = 0.03
)

// The states of a tank.
const (
	tankSound   = "sound"
	tankLeaking = "leaking"
	tankClosed  = "closed" // a command has ended the leak, and it is filling again
)

// Tank has a level gauge and a valve at one node, and a pressure gauge at another. Any command to the valve ends a leak.
type Tank struct {
	level, pressure *nats.Conn
	stop            chan struct{}
	gauges          sync.WaitGroup

	mu      sync.Mutex
	started bool
	state   string
	fill    float64
	// While it leaks, it loses share with each reading. lowAt is when it fell below lowFill.
	share  float64
	lowAt  time.Time
	closed chan time.Duration
}

func newTank(level, pressure *nats.Conn) *Tank {
	return &Tank{level: level, pressure: pressure, stop: make(chan struct{}), state: tankSound, fill: 1}
}

// Start switches the gauges on, unless they are.
func (t *Tank) Start() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.started {
		return nil
	}
	_, err := t.level.Subscribe(ValveSubject, func(*nats.Msg) { t.endLeak(tankClosed) })
	if err = errors.Join(err, t.level.Flush()); err != nil {
		return fmt.Errorf("the tank's valve cannot subscribe: %w", err)
	}
	t.started = true
	t.gauges.Go(t.runGauges)
	return nil
}

func (t *Tank) runGauges() {
	ticker := time.NewTicker(gaugeEvery)
	defer ticker.Stop()
	for {
		fill := t.step()
		reading := func(full float64) []byte { return fmt.Appendf(nil, `{"value":%.2f}`, full*fill*(1+rand.Float64()/200)) }
		if errors.Join(t.level.Publish(levelSubject, reading(fullLevel)), t.pressure.Publish(pressureSubject, reading(fullPressure))) != nil {
			return // a node has stopped
		}
		select {
		case <-ticker.C:
		case <-t.stop:
			return
		}
	}
}

func (t *Tank) step() (fill float64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.state != tankLeaking {
		if t.fill += (1 - t.fill) * refill; t.fill > 0.99 {
			t.state = tankSound
		}
	} else if t.fill = max(t.fill*(1-t.share), leastFill); t.fill < lowFill && t.lowAt.IsZero() {
		t.lowAt = time.Now()
	}
	return t.fill
}

// Leak has the tank lose a share of its content with each reading. If the valve is then closed,
// the channel gets how long that was after both readings were low.
func (t *Tank) Leak(share float64) <-chan time.Duration {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.state, t.share, t.lowAt, t.closed = tankLeaking, share, time.Time{}, make(chan time.Duration, 1)
	return t.closed
}

func (t *Tank) endLeak(state string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.state != tankLeaking {
		return
	}
	if t.state = state; state == tankClosed && t.lowAt.IsZero() {
		t.closed <- 0
	} else if state == tankClosed {
		t.closed <- time.Since(t.lowAt)
	}
}

func (t *Tank) look() (state string, fill float64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.state, t.fill
}

func (t *Tank) close() {
	t.mu.Lock()
	t.started = true // so that nothing starts it now
	t.mu.Unlock()
	close(t.stop)
	t.gauges.Wait()
}
