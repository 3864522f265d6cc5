// Package horizon runs tests a second time, on nodes that map only their neighbours.
// It stands apart from testmesh so that the tests inside package broker can use it.
package horizon

import (
	"path"
	"reflect"
	"runtime"
	"strings"
	"testing"
)

// mark is in the name of each test that Zero runs, and so in those of its subtests.
const mark = "@horizon-0"

// Zero runs named functions as subtests, for which IsZero is true.
func Zero(t *testing.T, tests ...func(*testing.T)) {
	for _, test := range tests {
		name := path.Ext(runtime.FuncForPC(reflect.ValueOf(test).Pointer()).Name())
		t.Run(strings.TrimPrefix(name[1:], "Test")+mark, test)
	}
}

// IsZero reports whether Zero runs the test.
func IsZero(t testing.TB) bool { return strings.Contains(t.Name(), mark) }

// Of is the Horizon for a test's nodes: 0 under Zero, and otherwise nil, the default.
func Of(t testing.TB) *int {
	if IsZero(t) {
		return new(0)
	}
	return nil
}
