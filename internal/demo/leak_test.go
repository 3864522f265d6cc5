package demo

import (
	"os"
	"testing"
)

func TestTheDemoRunsTheExampleQuery(t *testing.T) {
	if example, err := os.ReadFile("../../examples/leak.yaml"); err != nil || string(example) != leakQuery {
		t.Errorf("the example differs, with the error %v:\n%s", err, example)
	}
}
