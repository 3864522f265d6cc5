package filter_test

import (
	"errors"
	"strconv"
	"testing"

	"github.com/weir-mesh/weir/internal/filter"
)

func TestSharedProgramsAreThoseOfTheirText(t *testing.T) {
	var shared filter.Shared
	for limit := range 200 {
		source := "value > " + strconv.Itoa(limit)
		first, err := shared.Condition(source)
		if err != nil {
			t.Fatal(err)
		}
		if again, _ := shared.Condition(source); again != first {
			t.Errorf("%s was compiled twice", source)
		}
		if got, err := first.Match(bare("100")); got != (100 > limit) || err != nil {
			t.Errorf("%s gave %v, %v for 100", source, got, err)
		}
	}
	for range 2 {
		if _, err := shared.Condition("value >"); !errors.Is(err, filter.ErrInvalid) {
			t.Errorf("a bad expression gave %v", err)
		}
	}
}
