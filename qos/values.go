package qos

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weir-mesh/weir/internal/group"
	"github.com/weir-mesh/weir/internal/units"
)

// maxDuration keeps sums of durations far from overflow.
const maxDuration = 10 * 365 * 24 * time.Hour

// Delivery is a delivery guarantee. A stronger one is greater.
type Delivery int

// The delivery guarantees.
const (
	AtMostOnce Delivery = iota
	AtLeastOnce
	ExactlyOnce
)

var deliveryNames = []string{"at-most-once", "at-least-once", "exactly-once"}

// String is the guarantee's name in attributes and flags.
func (d Delivery) String() string {
	if d < 0 || int(d) >= len(deliveryNames) {
		return strconv.Itoa(int(d))
	}
	return deliveryNames[d]
}

func (d *Delivery) set(name, value string) error {
	i := slices.Index(deliveryNames, value)
	if i < 0 {
		return malformed(name, value, "at-most-once, at-least-once or exactly-once")
	}
	*d = Delivery(i)
	return nil
}

func setInt(field *int, name, value string, least, most int) error {
	n, err := strconv.Atoi(value)
	if err != nil || n < least || n > most {
		return malformed(name, value, fmt.Sprintf("a whole number from %d to %d", least, most))
	}
	*field = n
	return nil
}

func setGroup(field *string, name, value string) error {
	if group.Check(value) != nil {
		return malformed(name, value, "a group's name, such as ops or plant/north")
	}
	*field = value
	return nil
}

var keysSyntax = regexp.MustCompile(`^(weir-pub-[\w-]{42}[AEIMQUYcgkosw048],)+$`)

// setKeys does not repeat the value, which may be a secret given by mistake.
func setKeys(field *string, name, value string) error {
	if strings.Count(value, ",") >= maxSigners || !keysSyntax.MatchString(value+",") {
		return fmt.Errorf("%w: %s is no public key; give the line of a publisher's .pub file, or up to %d joined by commas", ErrMalformed, name, maxSigners)
	}
	*field = value
	return nil
}

func setBool(field *bool, name, value string) error {
	b, err := strconv.ParseBool(value)
	if err != nil {
		return malformed(name, value, "true or false")
	}
	*field = b
	return nil
}

func setPositive(field *float64, name, value string) error {
	x, err := strconv.ParseFloat(value, 64)
	if err != nil || !(x > 0) || math.IsInf(x, 0) {
		return malformed(name, value, "a positive number")
	}
	*field = x
	return nil
}

func setDuration(field *time.Duration, name, value string) error {
	d, err := time.ParseDuration(value)
	if err != nil || d <= 0 || d > maxDuration {
		return malformed(name, value, "a positive duration with its unit, such as 250ms or 2s, of ten years at most")
	}
	*field = d
	return nil
}

// setRate reads a size a second, with or without "/s".
func setRate(field *int64, name, value string) error {
	bytes, err := units.ParseSize(strings.TrimSuffix(value, "/s"))
	if err != nil || bytes <= 0 {
		return malformed(name, value, "a positive size a second, such as 64KiB or 10Mbit")
	}
	*field = bytes
	return nil
}

func rate(bytesPerSecond int64) string { return units.FormatRate(8 * float64(bytesPerSecond)) }

// brief rounds a measured duration to three digits or so.
func brief(d time.Duration) time.Duration {
	unit := time.Microsecond
	for d >= 1000*unit && unit < time.Second {
		unit *= 10
	}
	return d.Round(unit)
}

func malformed(name, value, want string) error {
	return fmt.Errorf("%w: %s is %.64q; give %s", ErrMalformed, name, value, want)
}
