package main

import (
	"errors"
	"io"
	"log/slog"
	"strings"

	"github.com/spf13/pflag"
)

// logFlags are --log-level and --log-format.
type logFlags struct {
	level logLevelFlag
	json  logFormatFlag
}

func (l *logFlags) register(f *pflag.FlagSet, initial slog.Level) {
	l.level = logLevelFlag(initial)
	f.Var(&l.level, "log-level", "log from this `LEVEL` up: debug, info, warn or error")
	f.Var(&l.json, "log-format", "log each line as key=value pairs or as an object: `text|json`")
}

type logLevelFlag slog.Level

func (l *logLevelFlag) String() string { return strings.ToLower(slog.Level(*l).String()) }
func (l *logLevelFlag) Type() string   { return "level" }

func (l *logLevelFlag) Set(text string) error {
	if (*slog.Level)(l).UnmarshalText([]byte(text)) != nil {
		return errors.New("give debug, info, warn or error")
	}
	return nil
}

// logFormatFlag is true for JSON.
type logFormatFlag bool

func (l *logFormatFlag) Type() string { return "format" }

func (l *logFormatFlag) String() string {
	if *l {
		return "json"
	}
	return "text"
}

func (l *logFormatFlag) Set(text string) error {
	if *l = logFormatFlag(strings.EqualFold(text, "json")); !bool(*l) && !strings.EqualFold(text, "text") {
		return errors.New("give text or json")
	}
	return nil
}

// nodeLog is the log of the nodes that a command runs. Its level may change meanwhile.
type nodeLog struct {
	*slog.Logger
	level slog.LevelVar
	json  bool
}

func newNodeLog(w io.Writer, level slog.Level, json bool) *nodeLog {
	l := &nodeLog{json: json}
	l.level.Set(level)
	options := &slog.HandlerOptions{Level: &l.level, ReplaceAttr: durationAsText}
	if l.Logger = slog.New(slog.NewTextHandler(w, options)); json {
		l.Logger = slog.New(slog.NewJSONHandler(w, options))
	}
	return l
}

// durationAsText keeps the unit, which JSON's nanoseconds would leave to be guessed.
func durationAsText(_ []string, a slog.Attr) slog.Attr {
	if a.Value.Kind() == slog.KindDuration {
		return slog.String(a.Key, a.Value.String())
	}
	return a
}

// loggedError is one that needs no printing.
type loggedError struct{ error }

func (e loggedError) Unwrap() error { return e.error }

// failure makes the error that ends a node a line of a JSON log, whose reader expects nothing else. It keeps nil.
func (l *nodeLog) failure(err error) error {
	if err == nil || !l.json {
		return err
	}
	l.Error("the node has failed", "error", err)
	return loggedError{err}
}
