package freemem

import (
	"testing"
	"testing/fstest"
)

func TestTheTightestControlGroupCounts(t *testing.T) {
	root := fstest.MapFS{}
	if got := withinGroups(root, 5000); got != 5000 {
		t.Errorf("with no control groups got %d", got)
	}
	for name, text := range map[string]string{
		"proc/self/cgroup":                        "1:name=systemd:/x\n0::/slice/weir\n",
		"sys/fs/cgroup/slice/weir/memory.max":     "max\n",
		"sys/fs/cgroup/slice/weir/memory.current": "100\n",
		"sys/fs/cgroup/slice/memory.max":          "1000\n",
		"sys/fs/cgroup/slice/memory.current":      "900\n",
		"sys/fs/cgroup/slice/memory.stat":         "active_file 7\ninactive_file 200\n",
	} {
		root[name] = &fstest.MapFile{Data: []byte(text)}
	}
	if inGroup, onMachine := withinGroups(root, 5000), withinGroups(root, 50); inGroup != 300 || onMachine != 50 {
		t.Errorf("got %d and %d, want 300 and 50", inGroup, onMachine)
	}
	if Bytes() <= 0 {
		t.Error("this machine seems to have no free memory")
	}
}
