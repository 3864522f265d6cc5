// One subject's events as they arrive: a chart of their numbers, and the latest in full.
import { listen, messageOf, Problem, repeat } from "./api.js";
import { Chart, maxSeries } from "./chart.js";
import { address, h, show } from "./dom.js";
import { clip, size, timeOfDay } from "./format.js";
import { badge, button, choice, code, empty, heading, note, pending, sentence, table } from "./parts.js";

/** The publishers' nodes thin the stream to this, so watching costs the links little. */
const eventsPerSecond = 10;
const [leastSeconds, mostSeconds] = [20, 300];
const [maxFields, maxRows] = [12, 12];

const figure = new Intl.NumberFormat("en", { maximumSignificantDigits: 6 });

/**
 * The numbers in an event's data, by the name that a filter would give them.
 * @param {unknown} data
 * @param {string} [name]
 * @returns {[string, number][]}
 */
function numbersIn(data, name = "", depth = 0) {
	if (typeof data === "boolean" || Number.isFinite(data)) return [[name || "value", Number(data)]];
	if (typeof data !== "object" || data === null || Array.isArray(data) || depth > 2) return [];
	return Object.entries(data).flatMap(([key, value]) => numbersIn(value, name ? `${name}.${key}` : key, depth + 1));
}

/** @param {CloudEvent} event */
function describe({ data, data_base64: binary }) {
	if (binary !== undefined) return `${size(Math.floor((binary.replace(/=+$/, "").length * 3) / 4))} of binary data`;
	return clip(typeof data === "string" ? data : (JSON.stringify(data) ?? ""), 400);
}

/** What has arrived, within bounds. */
class Recording {
	/** @type {Map<string, Map<string, [number, number][]>>} By field and subject. */
	fields = new Map();
	/** @type {{at: Date, subject: string, source: string, data: string}[]} Newest first. */
	latest = [];
	count = 0;
	/** Set once a subject had no room on the chart. */
	crowded = false;

	/** @param {CloudEvent} event */
	add(event) {
		const [at, subject] = [new Date(), event.topic ?? event.subject ?? ""];
		this.count++;
		const row = { at, subject, source: clip(event.source, 200), data: describe(event) };
		this.latest = [row, ...this.latest.slice(0, maxRows - 1)];
		for (const [field, value] of numbersIn(event.data)) {
			if (!this.fields.has(field) && this.fields.size < maxFields) this.fields.set(field, new Map());
			const series = this.fields.get(field);
			if (!series) continue;
			if (!series.has(subject) && series.size < maxSeries) series.set(subject, []);
			const points = series.get(subject);
			this.crowded ||= !points;
			// Events that arrive together must not share a time.
			points?.push([Math.max(at.getTime() / 1000, (points.at(-1)?.[0] ?? 0) + 0.001), value]);
			if (points && points.length > 1.2 * mostSeconds * eventsPerSecond)
				points.splice(0, points.length - mostSeconds * eventsPerSecond);
		}
	}
}

/**
 * @param {HTMLElement} root
 * @param {string} subject
 * @param {AbortSignal} signal
 */
export function watch(root, subject, signal) {
	const chart = new Chart(signal, { label: `Values of ${subject}`, height: 280, format: (value) => figure.format(value) });
	const recording = new Recording();
	const began = Date.now() / 1000;
	let field = "value";
	let ready = false;
	/** @type {number | undefined} */
	let pausedAt;
	/** @type {unknown} */
	let failure;
	/** @type {Verdict | undefined} */
	let objection;

	/**
	 * @param {string} kind
	 * @param {string} data
	 */
	function take(kind, data) {
		[ready, failure] = [true, undefined];
		if (kind === "") {
			recording.add(JSON.parse(data));
			if (objection?.cause === "no-publisher") objection = undefined;
		} else if (kind === "verdict") {
			/** @type {Verdict} */
			const verdict = JSON.parse(data);
			if (verdict.state === "rejected") objection = verdict;
			else if (verdict.subject === objection?.subject) objection = undefined;
		} else if (kind === "problem") {
			failure = new Problem(503, JSON.parse(data).detail);
		}
	}

	const reconnect = repeat(
		signal,
		3000,
		async (step) => {
			if (pausedAt === undefined)
				await listen(`v1/events/${encodeURIComponent(subject)}?notices=events&max-rate=${eventsPerSecond}`, step, take);
			ready = false;
		},
		(error) => {
			[ready, failure] = [false, error];
		},
	);

	function togglePause() {
		pausedAt = pausedAt === undefined ? Date.now() / 1000 : undefined;
		reconnect();
		draw();
	}

	/** @param {string} name */
	function chooseField(name) {
		field = name;
		draw();
	}

	function events() {
		const wild = /(^|\.)[*>](\.|$)/.test(subject);
		const rows = recording.latest.map((e, i) => ({
			key: String(i),
			cells: [timeOfDay(e.at), ...(wild ? [e.subject] : []), code(e.data), h("span", { class: "muted" }, e.source)],
		}));
		return h(
			"div",
			{ class: "events", "data-key": "events" },
			table(["Arrived", ...(wild ? ["Subject"] : []), "Data", "Source"], rows),
		);
	}

	function draw() {
		const names = [...recording.fields.keys()];
		const shown = names.includes(field) ? field : names[0];
		const paused = pausedAt !== undefined;
		const state = paused ? badge("plain", "paused") : ready ? badge("good", "watching") : badge("warn", "not connected");
		const waiting = ready
			? empty("subjects", "Waiting for the next event", "The console sees what is published from now on.")
			: !paused && pending(failure, "Subscribing…");
		show(
			root,
			heading(
				subject,
				h("span", { class: "grow" }, state),
				h("a", { class: "button", href: address("traces", { subject }) }, "Trace"),
				button(paused ? "Resume" : "Pause", togglePause),
			),
			objection && note("warn", sentence(objection.reason)),
			recording.count === 0 ? waiting : !!failure && note("bad", sentence(messageOf(failure))),
			names.length > 1 &&
				h(
					"div",
					{ class: "toolbar" },
					choice(
						"Field",
						names.map((name) => [name, name]),
						shown,
						(name) => chooseField(name ?? ""),
					),
				),
			shown !== undefined && chart.element,
			recording.count > 0 && shown === undefined && note("plain", "These events hold no number to chart."),
			recording.crowded && note("plain", `The chart has the first ${maxSeries} subjects.`),
			recording.count > 0 && events(),
			recording.count > 0 &&
				h(
					"footer",
					{ class: "strip muted" },
					`Thinned to ${eventsPerSecond} events a second, and stopped while this tab is hidden.`,
				),
		);
		const now = pausedAt ?? Date.now() / 1000;
		const series = [...(recording.fields.get(shown ?? "") ?? [])].map(([label, points]) => ({ label, points }));
		if (shown !== undefined) chart.draw(series, Math.min(Math.max(now - began, leastSeconds), mostSeconds), now);
	}

	repeat(signal, 250, async () => draw(), reportError);
}
