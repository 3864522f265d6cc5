package broker

import (
	"errors"
	"maps"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/weir-mesh/weir/internal/freemem"
	"github.com/weir-mesh/weir/internal/group"
	"github.com/weir-mesh/weir/internal/restrict"
	"github.com/weir-mesh/weir/internal/stream/engine"
	"github.com/weir-mesh/weir/operators"
)

// checkRestrictions reads them back, which checks those that a program made, and leaves the node a copy of its own.
func (c *Config) checkRestrictions() (err error) {
	if text := c.Restrictions.Canonical(); text != "" {
		if c.Restrictions, err = operators.ParseRestrictions("restrictions", strings.NewReader(text)); err != nil {
			return errors.New(err.Error()) // it is no query that is invalid
		}
	}
	return restrict.CheckNode(&c.Restrictions)
}

// takeOpenGroups removes those that a node joins by saying so, and which a certificate need not name.
func (c *Config) takeOpenGroups() (open []string) {
	open = slices.DeleteFunc(slices.Clone(c.Groups), func(name string) bool { return !group.IsOpen(name) })
	if c.Creds != "" {
		c.Groups = slices.DeleteFunc(c.Groups, group.IsOpen)
	}
	return open
}

// profileOf is what restrictions see of a node.
func profileOf(c Config, openGroups []string) engine.Profile {
	labels := map[string]string{"arch": runtime.GOARCH, "os": runtime.GOOS}
	maps.Copy(labels, c.Labels)
	return engine.Profile{Labels: labels, OpenGroups: openGroups, Restrictions: c.Restrictions}
}

// machineOf has an engine read the real machine.
func machineOf(began time.Time) engine.Machine {
	return engine.Machine{FreeMemory: freemem.Bytes, Stopwatch: func() time.Duration { return time.Since(began) }}
}
