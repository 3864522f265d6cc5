import { call, poll } from "./api.js";
import { address, h, show } from "./dom.js";
import { count, counted, reasons } from "./format.js";
import { badge, code, empty, entry, facts, heading, list, note, path, pending, reveal, sentence, textField } from "./parts.js";

const maxVerdicts = 200;

const rules = {
	gd: "guaranteed delivery",
	ps: "the offer against the requirement",
	app: "the best information quality",
	net: "the cheapest path",
};

/** @type {View} */
export function subscriptionsView(root, signal) {
	const search = textField("Filter by name, subject or node", { type: "search", oninput: drawList });
	const [entries, detail] = [h("div", { class: "entries" }), h("section", { class: "card detail" })];
	root.append(
		h("section", { class: "card side" }, heading("Subscriptions"), h("div", { class: "toolbar" }, search), entries),
		detail,
	);

	let chosen = { name: "", node: "" };

	/** @type {import("./api.js").Polled<SubscriptionList>} */
	const all = poll(signal, 2000, (step) => call("console/api/subscriptions", { signal: step }), drawList);
	/** @type {import("./api.js").Polled<Why>} */
	const why = poll(
		signal,
		5000,
		async (step) => (chosen.name ? call("console/api/why", { json: chosen, signal: step }) : undefined),
		drawDetail,
	);

	function drawList() {
		if (!all.value) return show(entries, pending(all.error, "Listing the subscriptions…"));
		const { subscriptions, partial } = all.value;
		const wanted = search.value.trim().toLowerCase();
		const matching = subscriptions.filter((s) => `${s.name ?? ""} ${s.subject} ${s.node}`.toLowerCase().includes(wanted));
		const rows = matching.map((s, i) =>
			entry({
				key: `${s.node} ${s.name ?? `#${i}`}`,
				href: s.name && address("subscriptions", { name: s.name, node: s.node }),
				current: s.name === chosen.name && s.node === chosen.node,
				title: s.name ?? s.subject,
				mark:
					s.state === "attached" ? s.durable && badge("info", "durable") : badge(s.state === "away" ? "warn" : "bad", s.state),
				detail: [s.name ? s.subject : "no name", s.node, s.queue && `queue ${s.queue}`].filter(Boolean).join(" · "),
			}),
		);
		const none =
			subscriptions.length > 0
				? empty("subscriptions", "None matches", "Try a part of a name, a subject or a node.")
				: empty("subscriptions", "Nobody has subscribed", "Try ", code("weir sub 'plant.>' --name panel"), ".");
		show(
			entries,
			rows.length > 0 ? list(rows) : none,
			partial && note("info", "There are more than these. ", code("weir why NAME"), " explains any."),
		);
	}

	function drawDetail() {
		if (!chosen.name) {
			const help = [
				"Choose a subscription to see what becomes of each publisher's events. It needs a name for that, as ",
				code("weir sub --name"),
				" gives.",
			];
			return show(detail, empty("subscriptions", "Why does it get what it gets?", help));
		}
		const trace = why.value && h("a", { class: "button", href: address("traces", { subject: why.value.subject }) }, "Trace");
		const head = heading(chosen.name, h("span", { class: "muted grow" }, chosen.node && `at ${chosen.node}`), trace);
		show(detail, head, why.value ? explain(why.value) : pending(why.error, "Asking its node…"));
	}

	return (params) => {
		chosen = { name: params.get("name") ?? "", node: params.get("node") ?? "" };
		why.value = why.error = undefined;
		why.refresh();
		drawList();
		drawDetail();
		if (chosen.name) reveal(detail);
	};
}

/** @param {Why} why */
function explain({ subject, require = {}, verdicts, omitted = 0, durable }) {
	const required = Object.entries(require).map(([name, value]) => code(`${name}: ${value}`));
	const heldFirst = verdicts.toSorted((a, b) => Number(a.state === "delivering") - Number(b.state === "delivering"));
	const unseen = omitted + Math.max(verdicts.length - maxVerdicts, 0);
	return [
		h(
			"section",
			{ class: "overview" },
			facts(
				["Subject", h("a", { href: address("subjects", { subject }) }, subject)],
				["Requires", required.length > 0 ? h("span", { class: "chips" }, required) : "nothing"],
				!!durable && ["Waiting on disk", counted(durable.backlog, "event")],
				!!reasons(durable?.lost) && ["Lost", reasons(durable?.lost)],
			),
			durable?.held && note("warn", sentence(durable.held)),
		),
		h("ul", { class: "verdicts" }, heldFirst.slice(0, maxVerdicts).map(verdict)),
		unseen > 0 && note("plain", `${counted(unseen, "more publisher")} did not fit.`),
	];
}

/** @param {Verdict} v */
function verdict(v) {
	const tone = v.state === "rejected" ? "bad" : v.state === "standby" ? "info" : v.cause ? "warn" : "good";
	return h(
		"li",
		{ class: tone, "data-key": `${v.node} ${v.subject} ${v.source}` },
		h(
			"div",
			{ class: "row" },
			badge(tone, v.state),
			h("b", {}, v.subject),
			h("span", { class: "muted" }, v.source && `from ${v.source}`),
		),
		h("p", {}, sentence(v.reason)),
		facts(
			v.path.length > 0 && ["Path", path(v.path)],
			!!v.node && ["Delivered", count(v.delivered) + (v.late ? `, ${count(v.late)} late` : "")],
			["Decided by", `${rules[v.rule] ?? "the rule"} (${v.rule})`],
		),
	);
}
