import { h, show } from "./dom.js";

/** @typedef {{label: string, points: [seconds: number, value: number][]}} Series */

export const maxSeries = 6;

/** A chart of the recent past, whose right edge is now. */
export class Chart {
	/** @type {import("uplot") | undefined} */
	#plot;
	#labels = "";
	#canvas = h("div");
	#legend = h("div", { class: "legend" });
	#probe = h("span", { hidden: true });
	/** @type {[number, number]} */
	#range = [0, 1];
	/** @type {Series[]} */
	#series = [];
	#options;

	/**
	 * @param {AbortSignal} signal
	 * @param {{label: string, height: number, format: (value: number) => string, fromZero?: boolean}} options
	 */
	constructor(signal, options) {
		this.#options = options;
		this.element = h(
			"figure",
			{ class: "chart", "data-key": "chart", "aria-label": options.label },
			this.#canvas,
			this.#legend,
			this.#probe,
		);
		const resizing = new ResizeObserver(() => this.#plot?.setSize(this.#size()));
		resizing.observe(this.#canvas);
		signal.addEventListener("abort", () => {
			resizing.disconnect();
			this.#plot?.destroy();
		});
	}

	#size() {
		return { width: Math.max(this.#canvas.clientWidth, 100), height: this.#options.height };
	}

	/**
	 * A canvas cannot use a CSS variable, whose colour also depends on the theme.
	 * @param {string} name
	 */
	#colour(name) {
		return () => {
			this.#probe.style.color = `var(--${name})`;
			return getComputedStyle(this.#probe).color;
		};
	}

	/**
	 * @param {Series[]} series
	 * @param {number} spanSeconds
	 * @param {number} [now]
	 */
	draw(series, spanSeconds, now = Date.now() / 1000) {
		this.#series = series;
		this.#range = [now - spanSeconds, now];
		const labels = JSON.stringify(series.map((s) => s.label));
		if (!this.#plot || labels !== this.#labels) {
			this.#plot?.destroy();
			this.#labels = labels;
			this.#plot = this.#create();
		}
		const tables = series.map(({ points }) => [points.map((p) => p[0]), points.map((p) => p[1])]);
		this.#plot.setData(series.length > 0 ? uPlot.join(/** @type {import("uplot").AlignedData[]} */ (tables)) : [[]]);
		this.#showLegend();
	}

	/** Gives the values under the pointer, or else the latest. */
	#showLegend() {
		const index = this.#plot?.cursor.idx;
		const at = (index != null && this.#plot?.data[0][index]) || Infinity;
		show(
			this.#legend,
			this.#series.map(({ label, points }, i) => {
				const point = points.findLast(([seconds]) => seconds <= at);
				const swatch = h("i", { style: { background: `var(--series-${i})` } });
				return h("span", {}, swatch, label, h("b", {}, point ? this.#options.format(point[1]) : "–"));
			}),
		);
	}

	#create() {
		const { format, fromZero } = this.#options;
		const line = { stroke: this.#colour("line"), width: 1 };
		const axis = {
			stroke: this.#colour("faint"),
			font: `11px ${getComputedStyle(document.body).fontFamily}`,
			ticks: { show: false },
		};
		const clock = (/** @type {number} */ seconds) => new Date(seconds * 1000).toLocaleTimeString("en-GB");
		return new uPlot(
			{
				...this.#size(),
				padding: [10, 6, 0, 0],
				legend: { show: false },
				cursor: { y: false, drag: { x: false, y: false } },
				hooks: { setCursor: [() => this.#showLegend()] },
				scales: {
					x: { range: () => this.#range },
					y: fromZero ? { range: (_plot, _least, most) => [0, 1.15 * (most || 1000)] } : {},
				},
				axes: [
					{ ...axis, size: 26, space: 90, grid: { show: false }, values: (_plot, ticks) => ticks.map(clock) },
					{ ...axis, size: 70, grid: line, values: (_plot, ticks) => ticks.map(format) },
				],
				series: [{}, ...this.#series.map((_, i) => ({ stroke: this.#colour(`series-${i}`), width: 2, spanGaps: true }))],
			},
			[[], ...this.#series.map(() => [])],
			this.#canvas,
		);
	}
}
