package main

import (
	"runtime/debug"
	"testing"
)

func TestVersionComesFromTheLinkerOrElseFromGo(t *testing.T) {
	installed := &debug.BuildInfo{Main: debug.Module{Version: "v0.0.0-20260101120000-0123456789ab"}}
	checkedOut := &debug.BuildInfo{Main: debug.Module{Version: "v1.0.0+dirty"}, Settings: []debug.BuildSetting{
		{Key: "vcs.revision", Value: "feed"}, {Key: "vcs.modified", Value: "true"},
	}}
	for _, c := range []struct {
		got             build
		version, commit string
		modified        bool
	}{
		{buildOf(new(debug.BuildInfo), "", ""), "(devel)", "", false},
		{buildOf(installed, "", ""), installed.Main.Version, "0123456789ab", false},
		{buildOf(checkedOut, "", ""), "v1.0.0+dirty", "feed", true},
		{buildOf(checkedOut, "v2.0.0", "beef"), "v2.0.0", "beef", true},
	} {
		if c.got.Version != c.version || c.got.Commit != c.commit || c.got.Modified != c.modified {
			t.Errorf("got %+v, want %s at %q, modified %v", c.got, c.version, c.commit, c.modified)
		}
	}
}
