package broker

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/weir-mesh/weir/internal/units"
	"github.com/weir-mesh/weir/internal/yamldoc"
)

func (l *Limits) read(limits *yamldoc.Node) error {
	for _, member := range limits.Children {
		if err := l.setKey(member); err != nil {
			return member.Blame(err)
		}
	}
	return nil
}

func (l *Limits) setKey(n *yamldoc.Node) (err error) {
	switch n.Key {
	case "link-queue":
		bytes, err := units.ParseSize(n.Text)
		if err != nil {
			return fmt.Errorf("link-queue: %w", err)
		}
		l.LinkQueueBytes = int(bytes)
		return checkLinkQueue(bytes)
	case "store":
		if l.StoreBytes, err = units.ParseSize(n.Text); err != nil {
			return fmt.Errorf("store: %w", err)
		}
		return checkStoreQuota(l.StoreBytes)
	case "durable-expiry":
		if l.DurableExpiry, err = parseDays(strings.TrimSpace(n.Text)); err != nil {
			return fmt.Errorf("durable-expiry is %.64q; give a duration with one unit, such as 14d or 36h, of 3650d at most", n.Text)
		}
		return checkDurableExpiry(l.DurableExpiry)
	case "event-size":
		return readLimit(&l.EventBytes, n, units.ParseSize)
	case "attributes":
		return readLimit(&l.Attributes, n, parseCount)
	case "attribute-size":
		return readLimit(&l.AttributeBytes, n, units.ParseSize)
	case "subscriptions":
		return readLimit(&l.Subscriptions, n, parseCount)
	case "connections":
		return readLimit(&l.Connections, n, parseCount)
	case "operators":
		return readLimit(&l.Operators, n, parseCount)
	case "query-buffer":
		return readLimit(&l.QueryBytes, n, units.ParseSize)
	case "modules":
		return readLimit(&l.ModuleBytes, n, units.ParseSize)
	case "rate":
		return readRate(&l.EventsPerSecond, n, parseCount)
	case "bandwidth":
		return readRate(&l.BytesPerSecond, n, units.ParseSize)
	}
	return nil
}

func readLimit[T int | int64](field *T, n *yamldoc.Node, parse func(string) (int64, error)) error {
	value, err := parse(n.Text)
	if err != nil {
		return fmt.Errorf("%s: %w", n.Key, err)
	}
	*field = T(value)
	return checkLimit(n.Key, value)
}

// readRate takes no zero, which could mean none or no bound.
func readRate(field *int64, n *yamldoc.Node, parse func(string) (int64, error)) error {
	if isSwitchedOff(n) {
		return nil
	}
	if err := readLimit(field, n, parse); err != nil || *field > 0 {
		return err
	}
	return fmt.Errorf("the limit %s is 0; give more, or off", n.Key)
}

func parseCount(text string) (int64, error) {
	count, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64)
	if err != nil {
		return 0, fmt.Errorf("%.64q is not a whole number; give digits alone, such as 1000", text)
	}
	return count, nil
}

// parseDays reads a number of days, such as 1.5d, or else one of Go's durations.
func parseDays(text string) (time.Duration, error) {
	number, inDays := strings.CutSuffix(text, "d")
	if !inDays {
		return time.ParseDuration(text)
	}
	days, err := strconv.ParseFloat(number, 64)
	if err != nil {
		return 0, err
	}
	return time.ParseDuration(strconv.FormatFloat(24*days, 'f', -1, 64) + "h")
}

func checkLinkQueue(bytes int64) error {
	switch {
	case bytes < minLinkQueueBytes:
		return fmt.Errorf("link-queue is %d bytes, too few for the largest event; give 2MiB or more", bytes)
	case int64(int(bytes)) != bytes:
		return fmt.Errorf("link-queue is %d bytes, more than this machine can address; give less than 2GiB", bytes)
	}
	return nil
}

func checkStoreQuota(bytes int64) error {
	if bytes < minStoreBytes {
		return fmt.Errorf("the limit of the store is %d bytes, too few to be of use; give 1MiB or more", bytes)
	}
	return nil
}

func checkDurableExpiry(d time.Duration) error {
	if d < time.Second || d > maxDurableExpiry {
		return fmt.Errorf("durable-expiry is %v; give from 1s to 3650d", d)
	}
	return nil
}
