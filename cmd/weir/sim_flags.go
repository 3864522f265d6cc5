package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/weir-mesh/weir/internal/mesh"
	"github.com/weir-mesh/weir/internal/sim"
	simscript "github.com/weir-mesh/weir/internal/sim/script"
	"github.com/weir-mesh/weir/internal/topology"
)

type simFlags struct {
	sim.Options
	asJSON, routes      bool
	generate            string
	nodes               int
	subscribers, faults string
	idle                time.Duration
	queries, save, svg  string
	labels              []string
}

func (s *simFlags) register(f *pflag.FlagSet) {
	f.SortFlags = false
	f.Uint64Var(&s.Seed, "seed", 1, "draw every random choice from `N`")
	f.IntVar(&s.Horizon, "horizon", mesh.DefaultHorizon, "keep `N` nodes beyond its neighbours on each node's map")
	f.DurationVar(&s.Probe, "probe", mesh.DefaultProbe, "probe an idle link once in `DURATION`")
	f.StringVar(&s.generate, "generate", "", "in place of a file, make a `SHAPE`: "+strings.Join(topology.Shapes, ", "))
	f.IntVar(&s.nodes, "nodes", 50, "give that shape `N` nodes")
	f.StringVar(&s.subscribers, "subscribers", "", "give `N` nodes, or a share such as 10%, a subscription with three publishers")
	f.DurationVar(&s.idle, "idle", 0, "measure the idle links for `DURATION` of simulated time")
	f.StringVar(&s.faults, "faults", "", "play the script in `FILE` once the mesh has settled; - is stdin")
	f.DurationVar(&s.Timeout, "timeout", sim.DefaultTimeout, "fail if the mesh has not settled after `DURATION` of simulated time")
	f.BoolVar(&s.routes, "routes", false, "print only the path of a QMEvent between every ordered pair")
	f.StringVar(&s.queries, "queries", "", "print only where each query in `FILE`, one JSON object a line, is placed; - is stdin")
	f.StringArrayVar(&s.labels, "label", nil, "for --queries, give a node a label, as `NODE:KEY=VALUE` (repeatable)")
	f.BoolVar(&s.asJSON, "json", false, "print one JSON object a line")
	f.StringVar(&s.svg, "svg", "", "draw the mesh, as it is at the end, in `FILE`")
	f.StringVar(&s.save, "save", "", "write the topology to `FILE`; - prints it and stops")
}

func (s *simFlags) checkArgs(cmd *cobra.Command, args []string) error {
	given := cmd.Flags().Changed
	switch {
	case given("generate") && len(args) > 0:
		return errors.New("--generate takes the place of a topology file; leave one out")
	case !given("generate") && len(args) != 1:
		return errors.New("give one topology file, with the columns a, b and delay_ms, or --generate SHAPE --nodes N")
	case !given("generate") && given("nodes"):
		return errors.New("--nodes is the size of a generated topology; leave it out, or give --generate in place of the file")
	case s.faults == "-" && len(args) == 1 && args[0] == "-":
		return errors.New("the topology and --faults cannot both come from stdin; put one in a file")
	case s.routes && (given("faults") || given("subscribers") || given("idle")):
		return errors.New("--routes prints nothing but routes; leave out --faults, --subscribers and --idle, or run twice")
	case given("queries") && s.queries == "":
		return errors.New("--queries is empty; give it a file with one JSON query a line")
	case s.queries == "-" && len(args) == 1 && args[0] == "-":
		return errors.New("the topology and --queries cannot both come from stdin; put one in a file")
	case given("queries") && (s.routes || given("faults") || given("subscribers") || given("idle")):
		return errors.New("--queries prints nothing but queries; leave out --routes, --faults, --subscribers and --idle, or run twice")
	case given("label") && !given("queries"):
		return errors.New("--label matters only to the operators of --queries; give that too, or leave it out")
	case s.svg == "-":
		return errors.New("--svg cannot share stdout with the report; give it a file")
	case s.Timeout <= 0 || s.Timeout > simscript.MaxTime:
		return fmt.Errorf("--timeout is %v; give a positive duration of up to 24h, such as 10m", s.Timeout)
	case s.idle < 0 || s.idle > simscript.MaxTime:
		return fmt.Errorf("--idle is %v; give a duration of up to 24h, such as 10m", s.idle)
	}
	if err := cmp.Or(mesh.CheckHorizon(s.Horizon), mesh.CheckProbe(s.Probe)); err != nil {
		return fmt.Errorf("--%w", err)
	}
	return nil
}

// read finds all that is wrong with the input before the run, which may be long.
func (s *simFlags) read(stdin io.Reader, args []string) (t topology.Topology, plan sim.Plan, err error) {
	if len(args) == 0 {
		t, err = topology.Generate(s.generate, s.nodes, s.Seed)
	} else {
		t, err = readSimTopology(stdin, args[0])
	}
	if err == nil && s.subscribers != "" {
		plan.Subscribers, err = countSubscribers(s.subscribers, len(t.Nodes))
	}
	if err == nil && s.faults != "" {
		plan.Script, err = readSimScript(stdin, s.faults, t)
	}
	if err == nil {
		s.Labels, err = readSimLabels(s.labels, t)
	}
	if plan.Idle = s.idle; err != nil {
		return t, plan, err
	}
	inputs := append([]string{s.faults, s.queries}, args...)
	return t, plan, errors.Join(checkOutput("--save", s.save, inputs), checkOutput("--svg", s.svg, inputs))
}

func countSubscribers(text string, nodes int) (int, error) {
	if share, err := simscript.ReadShare(text); err == nil {
		return int(math.Ceil(share*float64(nodes) - 1e-9)), nil
	}
	if count, err := strconv.Atoi(text); err == nil && count >= 0 && count <= nodes {
		return count, nil
	}
	return 0, fmt.Errorf("--subscribers is %.40q; give a number from 0 to the mesh's %d nodes, or a share such as 10%%", text, nodes)
}
