//go:build linux

package main

import (
	"errors"
	"fmt"
	"html"
	"math"
	"slices"
	"strings"

	"github.com/weir-mesh/weir/internal/netem"
)

const (
	chartWidth = 980.0
	margin     = 20.0
	namesWidth = 150.0
	barPitch   = 22.0
	plotHeight = 260.0
	// The scales of latency are logarithmic, between these milliseconds.
	leastMS, mostMS = 3.0, 40_000.0

	chartStyle = `text{font:12px system-ui,sans-serif;fill:#222}.title{font-size:16px;font-weight:600}.strong{font-weight:600}` +
		`.note{fill:#666;font-size:11px}.middle{text-anchor:middle}.end{text-anchor:end}.grid{stroke:#e4e4e4}.target{stroke:#222;stroke-dasharray:3 3}` +
		`.value{font-size:11px;paint-order:stroke;stroke:#fff;stroke-width:3px}`
)

var (
	// colours can be told apart by the colour-blind.
	colours      = map[product]string{weir: "#0062b1", natsLeaf: "#009e73", mosquitto: "#c2609b", zenoh: "#e08a00"}
	productNames = map[product]string{weir: "weir", natsLeaf: "NATS", mosquitto: "Mosquitto", zenoh: "Zenoh"}
	tierNames    = map[tier]string{defaults: "defaults", general: "general", tuned: "hand-tuned"}
	decades      = []struct {
		ms   figure
		name string
	}{{10, "10 ms"}, {100, "0.1 s"}, {1000, "1 s"}, {10_000, "10 s"}}
)

// canvas is an SVG that grows downwards.
type canvas struct {
	body strings.Builder
	y    float64
}

// chart draws the alarms' p99 on the full links, and their latency through the change of rate.
func chart(saved record) (string, error) {
	c := &canvas{y: margin}
	c.bars(saved)
	c.timeline(saved)
	if c.body.Len() == 0 {
		return "", errors.New("the chart has nothing to show; run the scenarios overload and rate")
	}
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %.0f %.0f" role="img">
<title>The latency of alarms on a full link, with weir and its peers</title>
<style>%s</style>
<rect width="100%%" height="100%%" fill="#fff"/>
%s</svg>
`, chartWidth, c.y, chartStyle, c.body.String()), nil
}

func (c *canvas) add(format string, args ...any) { fmt.Fprintf(&c.body, format+"\n", args...) }

func (c *canvas) text(class string, x, y float64, text string) {
	c.add(`<text class="%s" x="%.1f" y="%.1f">%s</text>`, class, x, y, html.EscapeString(text))
}

func (c *canvas) line(class string, x1, y1, x2, y2 float64) {
	c.add(`<line class="%s" x1="%.1f" y1="%.1f" x2="%.1f" y2="%.1f"/>`, class, x1, y1, x2, y2)
}

func (c *canvas) box(colour string, opacity, x, y, width, height float64) {
	c.add(`<rect fill="%s" opacity="%.2f" x="%.1f" y="%.1f" width="%.1f" height="%.1f"/>`, colour, opacity, x, y, width, height)
}

func (c *canvas) heading(title string, notes ...string) {
	c.text("title", margin, c.y+14, title)
	for _, note := range notes {
		c.text("note", margin, c.y+32, note)
		c.y += 15
	}
	c.y += 31
}

// scaled is a latency's place on a scale, from 0 to 1.
func scaled(ms figure) float64 {
	return math.Log(min(max(float64(ms), leastMS), mostMS)/leastMS) / math.Log(mostMS/leastMS)
}

func (s system) label() string { return productNames[s.product] + ", " + tierNames[s.tier] }

func (r row) p99Label() string {
	switch ms := r.median("alarm_p99_ms"); {
	case ms == never && r.median("alarms_lost") == 0:
		return fmt.Sprintf("over %v s", backlogPatience.Seconds())
	case ms == never:
		return "some lost"
	case ms >= 1000:
		return fmt.Sprintf("%.1f s", float64(ms)/1000)
	default:
		return fmt.Sprintf("%.0f ms", float64(ms))
	}
}

func anySystem(system) bool { return true }

func (c *canvas) bars(saved record) {
	panels := slices.DeleteFunc(slices.Clone(scenarios), func(sc scenario) bool {
		return sc.group != "overload" || len(saved.rows(sc.name).of(anySystem)) == 0
	})
	if len(panels) == 0 {
		return
	}
	slices.SortFunc(panels, func(a, b scenario) int { return int(b.link.BitsPerSecond - a.link.BitsPerSecond) })
	shown := slices.DeleteFunc(slices.Clone(systems), func(s system) bool {
		return !slices.ContainsFunc(panels, func(sc scenario) bool { return len(saved.rows(sc.name).of(s.is)) > 0 })
	})
	c.heading("Alarm p99 on a link that is offered twice its capacity",
		"Shorter is better. The scale is logarithmic, and the dashed line is weir's target. In grey: the share of the link that carried bulk data.",
		"General settings are a peer's best that need no knowledge of the link. Hand-tuned ones are made anew for each link's rate and delay.")
	top, width := c.y+24, (chartWidth-2*margin-namesWidth)/float64(len(panels))
	bottom := top + barPitch*float64(len(shown))
	for i, s := range shown {
		class := "end"
		if s.isWeir() {
			class += " strong"
		}
		c.text(class, margin+namesWidth-10, top+barPitch*float64(i)+15, s.label())
	}
	for i, sc := range panels {
		left, span := margin+namesWidth+width*float64(i), width-56
		x := func(ms figure) float64 { return left + span*scaled(ms) }
		c.text("strong", left, top-8, describe(sc.link))
		for _, d := range decades {
			c.line("grid", x(d.ms), top, x(d.ms), bottom)
			c.text("note middle", x(d.ms), bottom+14, d.name)
		}
		c.line("target", x(alarmTarget(sc.link)), top, x(alarmTarget(sc.link)), bottom)
		for _, r := range saved.rows(sc.name).of(anySystem) {
			y, p99 := top+barPitch*float64(slices.Index(shown, r.system)), r.median("alarm_p99_ms")
			opacity := 1.0
			if r.system.isPeer() && !r.system.isTuned() {
				opacity = 0.4
			}
			c.box(colours[r.system.product], opacity, left, y+4, x(p99)-left, barPitch-8)
			if end := x(p99); end < left+span-36 {
				c.text("value", end+4, y+15, r.p99Label())
			} else {
				c.text("value end", end-3, y+15, r.p99Label())
			}
			c.text("note end", left+width-22, y+15, fmt.Sprintf("%.0f%%", float64(r.median("payload_pct"))))
		}
	}
	c.y = bottom + 40
}

// firstRun is the first that has figures.
func (r row) firstRun() result {
	return r.runs[slices.IndexFunc(r.runs, func(run result) bool { return len(run.Figures) > 0 })]
}

func (c *canvas) timeline(saved record) {
	type series struct {
		system        system
		before, after result
	}
	var all []series
	var end figure
	for _, r := range saved.rows("drop").of(ofTiers(tuned)) {
		for _, after := range saved.rows("recover").of(r.system.is) {
			all = append(all, series{r.system, r.firstRun(), after.firstRun()})
			end = max(end, after.firstRun().Figures["to_s"])
		}
	}
	if len(all) == 0 {
		return
	}
	c.heading("Each alarm's latency while the link drops to a tenth of its rate, and recovers",
		"The load stays the same, and the peers keep their tuning for 10 Mbit/s. The dashed line is twice weir's target.")
	left, right, top := margin+50, chartWidth-margin, c.y+24
	bottom := top + plotHeight
	x := func(at figure) float64 { return left + (right-left)*float64(at/end) }
	y := func(ms figure) float64 { return bottom - plotHeight*scaled(ms) }
	dropAt, recoverAt := all[0].before.Figures["from_s"], all[0].after.Figures["from_s"]
	c.box("#000", 0.05, x(dropAt), top, x(recoverAt)-x(dropAt), plotHeight)
	for _, d := range decades {
		c.line("grid", left, y(d.ms), right, y(d.ms))
		c.text("note end", left-6, y(d.ms)+4, d.name)
	}
	c.text("note end", left-6, top+4, "lost")
	for at := figure(0); at <= end; at += figure(math.Ceil(float64(end) / 12)) {
		c.text("note middle", x(at), bottom+16, at.String()+" s")
	}
	for _, stretch := range []struct {
		from, to figure
		link     netem.Shape
	}{{0, dropAt, uplink}, {dropAt, recoverAt, droppedUplink}, {recoverAt, end, uplink}} {
		c.text("middle", x((stretch.from+stretch.to)/2), bottom-8, describe(stretch.link))
		c.line("target", x(stretch.from), y(2*alarmTarget(stretch.link)), x(stretch.to), y(2*alarmTarget(stretch.link)))
	}
	for i, s := range slices.Backward(all) { // weir's is drawn last
		var points strings.Builder
		for _, a := range slices.Concat(s.before.Alarms, s.after.Alarms) {
			fmt.Fprintf(&points, "%.1f,%.1f ", x(a.At), y(a.MS))
		}
		colour, stroke := colours[s.system.product], 1.5
		if s.system.isWeir() {
			stroke = 2.5
		}
		c.add(`<polyline fill="none" stroke="%s" stroke-width="%.1f" stroke-linejoin="round" points="%s"/>`, colour, stroke, points.String())
		c.box(colour, 1, left+190*float64(i), top-18, 18, 4)
		c.text("", left+190*float64(i)+24, top-12, s.system.label())
	}
	c.y = bottom + 16 + margin
}
