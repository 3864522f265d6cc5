import { call } from "./api.js";
import { address, h, show } from "./dom.js";
import { counted, duration, some, timeOfDay } from "./format.js";
import {
	badge,
	choice,
	code,
	empty,
	entry,
	facts,
	form,
	heading,
	list,
	note,
	pending,
	priority,
	reveal,
	sentence,
	textField,
} from "./parts.js";

const maxRows = 200;

/** @type {Record<string, Tone>} */
const tones = { delivered: "good", late: "warn", dropped: "bad" };

/** @param {TracedEvent} event */
const outcome = (event) => badge(tones[event.outcome] ?? "plain", event.reason?.replaceAll("_", " ") ?? event.outcome);

/**
 * A trace asks every node, and the answers may be long. So it is fetched only when the user says so.
 * @type {View}
 */
export function tracesView(root, signal) {
	const subject = textField("A subject, such as plant.*.alarm", { required: true, list: "subjects" });
	const [entries, detail] = [h("div", { class: "entries" }), h("section", { class: "card detail" })];
	const suggestions = h("datalist", { id: "subjects" });
	root.append(
		h(
			"section",
			{ class: "card side" },
			heading("Traces"),
			form(submit, subject, h("button", { class: "primary" }, "Trace")),
			suggestions,
			entries,
		),
		detail,
	);

	let traced = "";
	/** @type {{trace?: Trace, error?: unknown}} */
	let found = {};
	let chosen = -1;
	let filter = "";
	let asking = new AbortController();
	signal.addEventListener("abort", () => asking.abort());

	call("console/api/subscriptions", { signal }).then(
		(/** @type {SubscriptionList} */ { subscriptions }) => {
			show(
				suggestions,
				[...new Set(subscriptions.map((s) => s.subject))].map((value) => h("option", { value })),
			);
		},
		() => {}, // they are only suggestions
	);

	function submit() {
		if (subject.value.trim() === traced) fetchTrace();
		else location.hash = address("traces", { subject: subject.value.trim() });
	}

	async function fetchTrace() {
		asking.abort();
		asking = new AbortController();
		const own = asking.signal;
		[found, filter] = [{}, ""];
		draw();
		if (!traced) return;
		const answer = await call("console/api/trace", { json: { subject: traced }, signal: own }).then(
			(/** @type {Trace} */ trace) => ({ trace }),
			(/** @type {unknown} */ error) => ({ error }),
		);
		if (own.aborted) return;
		found = answer;
		draw();
	}

	/** @param {string} wanted */
	function chooseFilter(wanted) {
		filter = wanted;
		draw();
	}

	function draw() {
		const intro = empty(
			"traces",
			"Where did the time go?",
			"Trace a subject to see its recent events hop by hop, with their wait at each node.",
		);
		if (!found.trace) {
			const help = empty("traces", "Name a subject", "Wildcards work too. ", code(">"), " finds all, but may move much data.");
			show(entries, traced ? pending(found.error, "Asking every node…") : help);
			return show(detail, intro);
		}
		const { events, unanswered } = found.trace;
		const shown = [...events.entries()]
			.filter(([, e]) => !filter || e.outcome === filter)
			.slice(-maxRows)
			.reverse();
		const current = events[chosen] ?? shown[0]?.[1];
		const rows = shown.map(([i, e]) =>
			entry({
				key: String(i),
				href: address("traces", { subject: traced, event: String(i) }),
				current: e === current,
				title: e.subject,
				mark: outcome(e),
				detail: `${timeOfDay(new Date(e.time))} · ${duration(e.latency_ms)}`,
			}),
		);
		const outcomes = [...new Set(events.map((e) => e.outcome))].sort();
		const none = [
			"Nodes remember the events that were late or dropped, and those that are sampled. To sample a subject, give its topic ",
			code("trace: 1"),
			".",
		];
		show(
			entries,
			unanswered && note("warn", `No answer from ${some(unanswered)}.`),
			outcomes.length > 1 &&
				h(
					"div",
					{ class: "toolbar" },
					choice(
						"Outcome",
						[["", "all"], ...outcomes.map((o) => /** @type {[string, string]} */ ([o, o]))],
						filter,
						chooseFilter,
					),
				),
			rows.length > 0 ? list(rows) : empty("traces", "No event is remembered", none),
		);
		show(detail, current ? story(current) : intro);
	}

	return (params) => {
		const [wanted, first] = [params.get("subject") ?? "", entries.childElementCount === 0];
		chosen = Number(params.get("event") ?? -1);
		if (wanted !== traced || first) {
			[subject.value, traced, chosen] = [wanted, wanted, -1];
			fetchTrace();
		} else {
			draw();
			reveal(detail);
		}
	};
}

/** @param {TracedEvent} event */
function story(event) {
	const hops = event.hops ?? [];
	const total = Math.max(event.latency_ms, 0.001);
	let elapsed = 0;
	/**
	 * @param {string} kind
	 * @param {string} place
	 * @param {string} doing
	 * @param {number} ms
	 */
	function step(kind, place, doing, ms) {
		const style = { left: `${Math.min((100 * elapsed) / total, 99.5)}%`, width: `${(100 * ms) / total}%` };
		elapsed += ms;
		const name = h("span", { class: "place" }, h("b", {}, place), h("span", { class: "muted" }, doing));
		return h(
			"li",
			{ class: kind },
			name,
			h("span", { class: "track" }, h("span", { style })),
			h("span", { class: "time" }, duration(ms)),
		);
	}
	const steps = hops.map(({ node, wait_ms: wait, to, transit_ms: transit = 0 }, i) => {
		const waiting = to ? `waited for the link to ${to}` : "";
		if (i < hops.length - 1)
			return [step("wait", node, waiting, wait), step("transit", `${node} → ${to}`, "on the link", transit)];
		return [
			step(
				`wait end ${tones[event.outcome] ?? "plain"}`,
				node,
				waiting ? `${waiting}, and was ${event.outcome}` : event.outcome,
				wait,
			),
		];
	});
	const queued = hops.reduce((sum, hop) => sum + hop.wait_ms, 0);
	return [
		heading(event.subject, priority(event.priority), outcome(event)),
		h(
			"section",
			{ class: "overview" },
			event.detail && note(tones[event.outcome] ?? "plain", sentence(event.detail)),
			facts(
				["In all", `${duration(event.latency_ms)} over ${counted(Math.max(hops.length - 1, 0), "link")}`],
				["Waiting at nodes", duration(queued)],
				["Published", timeOfDay(new Date(event.time))],
				["Source", event.source],
				["Id", event.id],
				!!event.trace_id && ["Trace", code(event.trace_id)],
			),
		),
		h("ol", { class: "waterfall", "aria-label": "Its way, hop by hop" }, steps),
	];
}
