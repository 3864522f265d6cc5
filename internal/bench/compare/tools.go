//go:build linux

package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/shirou/gopsutil/v4/cpu"
	"github.com/shirou/gopsutil/v4/host"
	"github.com/shirou/gopsutil/v4/load"
	"github.com/shirou/gopsutil/v4/mem"
)

// tools are the programs that the trials run.
type tools struct {
	options
	dir      string
	programs map[product]string
	absent   map[product]string // why
	versions []string

	recording sync.Mutex // guards recorded
	recorded  [][]message
}

// findTools builds or finds what the systems need, in dir.
func findTools(ctx context.Context, o options, dir string, contestants []system) (*tools, error) {
	t := &tools{options: o, dir: dir, programs: map[product]string{}, absent: map[product]string{}}
	for _, step := range []struct {
		product product
		find    func(context.Context) error
	}{{weir, t.findWeir}, {natsLeaf, t.findNATS}, {mosquitto, t.findMosquitto}, {zenoh, t.findZenoh}} {
		// The real readings are those that weir publishes, whoever carries them.
		if step.product == weir || slices.ContainsFunc(contestants, func(s system) bool { return s.product == step.product }) {
			if err := step.find(ctx); err != nil {
				return nil, err
			}
		}
	}
	return t, nil
}

// output runs a command to its end.
func output(ctx context.Context, name string, args ...string) (string, error) {
	out, err := exec.CommandContext(ctx, name, args...).CombinedOutput()
	text := strings.TrimSpace(string(out))
	if err != nil {
		err = fmt.Errorf("%s %s: %w: %s", name, strings.Join(args, " "), err, text)
	}
	return text, err
}

func firstLine(text string) string {
	first, _, _ := strings.Cut(text, "\n")
	return first
}

func (t *tools) build(ctx context.Context, p product, pkg string) error {
	t.programs[p] = filepath.Join(t.dir, string(p))
	if _, err := output(ctx, "go", "build", "-o", t.programs[p], pkg); err != nil {
		return fmt.Errorf("%w; run this command within weir's repository", err)
	}
	return nil
}

func (t *tools) findWeir(ctx context.Context) (err error) {
	if t.weir == "" {
		err = t.build(ctx, weir, "github.com/weir-mesh/weir/cmd/weir")
	} else {
		t.programs[weir], err = filepath.Abs(t.weir)
	}
	if err != nil {
		return err
	}
	version, err := output(ctx, t.programs[weir], "--version")
	if err != nil {
		return fmt.Errorf("%w: %w; give --weir a binary built from cmd/weir", errUsage, err)
	}
	t.versions = append(t.versions, firstLine(version))
	return nil
}

func (t *tools) findNATS(ctx context.Context) error {
	if err := t.build(ctx, natsLeaf, "github.com/nats-io/nats-server/v2"); err != nil {
		return err
	}
	version, err := output(ctx, t.programs[natsLeaf], "--version")
	t.versions = append(t.versions, strings.ReplaceAll(version, ":", ""))
	return err
}

func (t *tools) findMosquitto(ctx context.Context) error {
	for _, name := range []string{"mosquitto", "/usr/sbin/mosquitto"} {
		if path, err := exec.LookPath(name); err == nil {
			help, _ := output(ctx, path, "-h") // its exit code is never 0
			t.programs[mosquitto], t.versions = path, append(t.versions, firstLine(help))
			return nil
		}
	}
	t.absent[mosquitto] = "mosquitto is not installed"
	return nil
}

func (t *tools) findZenoh(ctx context.Context) error {
	prefix, err := filepath.Abs(cmp.Or(t.zenoh, "/usr"))
	if err != nil {
		return err
	}
	include, lib := filepath.Join(prefix, "include"), filepath.Join(prefix, "lib")
	header, err := os.ReadFile(filepath.Join(include, "zenoh_configure.h"))
	_, noCompiler := exec.LookPath("cc")
	switch {
	case err != nil && t.zenoh != "":
		return fmt.Errorf("%w: --zenoh: %w; name the folder into which libzenohc was installed", errUsage, err)
	case err != nil:
		t.absent[zenoh] = "libzenohc is not installed, or --zenoh does not name its folder"
	case noCompiler != nil:
		t.absent[zenoh] = "cc is not installed"
	default:
		t.programs[zenoh] = filepath.Join(t.dir, string(zenoh))
		source := t.programs[zenoh] + ".c"
		if err := os.WriteFile(source, []byte(zenohSource), 0o600); err != nil {
			return err
		}
		t.versions = append(t.versions, "zenoh-c "+string(regexp.MustCompile(`\d+\.\d+\.\d+`).Find(header)))
		_, err := output(ctx, "cc", "-O2", "-o", t.programs[zenoh], source, "-I", include, "-L", lib, "-Wl,-rpath,"+lib, "-lzenohc")
		return err
	}
	return nil
}

// setting is where, with what and how the results were measured.
type setting struct {
	Date     string `json:"date"`
	Machine  string `json:"machine"`
	Versions string `json:"versions"`
	Method   string `json:"method"`
}

// setting leaves out what the machine will not tell.
func (t *tools) setting(ctx context.Context) setting {
	machine := []string{fmt.Sprintf("%d cores", runtime.NumCPU())}
	if cpus, err := cpu.InfoWithContext(ctx); err == nil && len(cpus) > 0 {
		machine[0] += " of " + cpus[0].ModelName
	}
	if memory, err := mem.VirtualMemoryWithContext(ctx); err == nil {
		machine = append(machine, fmt.Sprintf("%.0f GiB", float64(memory.Total)/(1<<30)))
	}
	if kernel, err := host.KernelVersionWithContext(ctx); err == nil {
		machine = append(machine, "Linux "+kernel)
	}
	if average, err := load.AvgWithContext(ctx); err == nil {
		machine = append(machine, fmt.Sprintf("load average %.1f at the start", average.Load1))
	}
	return setting{
		Date:     time.Now().UTC().Format(time.DateOnly),
		Machine:  strings.Join(machine, ", "),
		Versions: strings.Join(append(t.versions, runtime.Version()), ", "),
		Method:   fmt.Sprintf("--duration %v --repeats %d --serial=%t", t.duration, t.repeats, t.serial),
	}
}
