package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/weir-mesh/weir/broker"
	"github.com/weir-mesh/weir/internal/identity"
	"github.com/weir-mesh/weir/internal/pki"
	"github.com/weir-mesh/weir/internal/store/jet"
)

// A node that is stopping frees its port just before its store. Its successor
// waits this long, so as not to start on another store than the one with its events.
const (
	lockWait  = 2 * time.Second
	lockPause = 100 * time.Millisecond
)

// startNode starts a node on the store that config names, or else on the first
// default one that it can have, or else on none. It leaves that store in config.
func startNode(ctx context.Context, config *broker.Config) (*broker.Node, error) {
	if config.Store != "" {
		return broker.Start(ctx, *config)
	}
	if config.Creds != "" && config.Name == "" {
		creds, err := pki.LoadCreds(config.Creds)
		if err != nil {
			return nil, fmt.Errorf("%w: creds: %w", broker.ErrConfig, err)
		}
		config.Name = creds.Name
	}
	base, whyNot := stateDir()
	var stores []string
	if whyNot == nil {
		stores = defaultStores(base, config.Name, cmp.Or(config.Listen, defaultListen))
	}
	for _, config.Store = range stores {
		node, err := startOnDefaultStore(ctx, *config)
		if errors.Is(err, identity.ErrUnwritable) {
			whyNot = err
			break
		}
		if errors.Is(err, identity.ErrInUse) || errors.Is(err, identity.ErrOtherNode) {
			whyNot = cmp.Or(whyNot, err)
			continue
		}
		if err == nil {
			warnOfOtherStores(*config)
		}
		if err == nil && whyNot != nil {
			config.Logger.Warn("the usual store cannot be had, so this node has another, and prefers it from now on", "store", config.Store, "error", whyNot)
		}
		return node, err
	}
	config.Store = ""
	node, err := broker.Start(ctx, *config)
	if whyNot != nil && (err == nil || errors.Is(err, broker.ErrConfig)) {
		config.Logger.Warn("this node has no store, so it refuses guaranteed events and durable subscriptions; give --store a directory, or off", "error", whyNot)
	}
	return node, err
}

// warnOfOtherStores points out those that a change of --name or --listen may have
// left behind, for as long as the node's own has never been used.
func warnOfOtherStores(config broker.Config) {
	if jet.InUse(config.Store) {
		return
	}
	base := filepath.Dir(config.Store)
	entries, _ := os.ReadDir(base) // it is only a hint
	for _, entry := range entries {
		if dir := filepath.Join(base, entry.Name()); jet.InUse(dir) && !identity.InUse(dir) {
			config.Logger.Warn("another store here may hold guaranteed events; if it was this node's, start the node as before, or with that --store", "store", dir)
		}
	}
}

// startOnDefaultStore leaves no new directory behind if it fails, as a later start would prefer that.
func startOnDefaultStore(ctx context.Context, config broker.Config) (*broker.Node, error) {
	isNew := !exists(config.Store)
	node, err := broker.Start(ctx, config)
	for deadline := time.Now().Add(lockWait); errors.Is(err, identity.ErrInUse) && time.Now().Before(deadline) && ctx.Err() == nil; {
		isNew = false
		time.Sleep(lockPause)
		node, err = broker.Start(ctx, config)
	}
	if err != nil && isNew && !errors.Is(err, identity.ErrInUse) {
		_ = os.RemoveAll(config.Store) // it has served no client, and the cause of the failure matters more
		if errors.Is(err, syscall.ENOSPC) {
			err = fmt.Errorf("%w: %w", identity.ErrUnwritable, err)
		}
	}
	return node, err
}

// defaultStores lists the directories that a node may take, the best first.
func defaultStores(base, name, listen string) []string {
	_, port, _ := net.SplitHostPort(listen)
	if name != "" && identity.CheckName(name) != nil || strings.Trim(port, "0123456789") != "" {
		return nil // the node will say what is wrong
	}
	stores := []string{filepath.Join(base, name+"@"+port)}
	if name == "" {
		return stores
	}
	if stores = append(stores, filepath.Join(base, name)); !exists(stores[0]) {
		slices.Reverse(stores)
	}
	return stores
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// stateDir is the directory that holds the default stores.
func stateDir() (string, error) {
	if dirs := filepath.SplitList(os.Getenv("STATE_DIRECTORY")); len(dirs) > 0 && dirs[0] != "" {
		return dirs[0], nil
	}
	if dir := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(dir) {
		return filepath.Join(dir, "weir"), nil
	}
	if dir := os.Getenv("LocalAppData"); runtime.GOOS == "windows" && dir != "" {
		return filepath.Join(dir, "weir"), nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", err
	}
	if _, err := os.Stat(home); errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("the home directory %s does not exist", home)
	}
	if runtime.GOOS == "darwin" {
		return filepath.Join(home, "Library", "Application Support", "weir"), nil
	}
	return filepath.Join(home, ".local", "state", "weir"), nil
}
