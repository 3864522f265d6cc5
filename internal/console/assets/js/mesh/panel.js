// The particulars of the chosen link or node.
import { address, h } from "../dom.js";
import { count, counted, duration, frequency, rate, reasons, size } from "../format.js";
import { badge, code, facts, heading, meter, note, path, priority, sentence, table } from "../parts.js";
import { linkAddress, linkState, nodeState, otherEnd, shareOf } from "./links.js";

/**
 * @param {MapLink} link
 * @param {HTMLElement} chart
 * @param {HTMLElement | undefined} controls
 */
export function linkPanel(link, chart, controls) {
	const directions = link.directions.toSorted((a, b) => Number(!a.capacity_bps) - Number(!b.capacity_bps));
	return [
		heading(`${link.a} ↔ ${link.b}`, badge(...linkState(link))),
		controls,
		h(
			"section",
			{},
			link.state === "suspect" && note("bad", "It is open, but acknowledges nothing. Routes leave it where they can."),
			facts(["Delay, one way", duration(link.delay_ms)], !!link.cost && ["Cost", count(link.cost)]),
			link.directions.length === 0 && h("p", { class: "muted" }, "Neither end has told its load."),
		),
		chart,
		...directions.map((direction) => directionSection(link, direction)),
	];
}

/**
 * @param {MapLink} link
 * @param {LinkDirection} direction
 */
function directionSection(link, direction) {
	const { from, load, capacity_bps: capacity, queues = [] } = direction;
	const share = shareOf(direction);
	const rows = queues.map((q) => ({
		key: String(q.priority),
		cells: [priority(q.priority), count(q.events), size(q.bytes), duration(q.oldest_ms)],
	}));
	return h(
		"section",
		{ "data-key": `from ${from}` },
		h("h3", {}, path([from, otherEnd(link, from)])),
		facts(
			["Load", load ? `${rate(load.bps)}${capacity ? ` of ${rate(capacity)}` : ""}` : "measuring…"],
			!!load && ["Events", frequency(load.events_per_s)],
			rows.length === 0 && ["Queue", "empty"],
		),
		share !== undefined && meter(share, linkState(link)[0] === "warn" ? "warn" : "info"),
		rows.length > 0 && table(["Queue", "Events#", "Size#", "Oldest#"], rows),
	);
}

/**
 * @param {MapNode} node
 * @param {MapLink[]} links
 * @param {Status} [status] Only of this node.
 */
export function nodePanel(node, links, status) {
	const own = links.filter((link) => link.a === node.name || link.b === node.name);
	const hops = (node.path?.length ?? 1) - 1;
	const silence =
		"It can be reached, but has not said how it is. Its release may be too old for that, or urgent events may fill the way.";
	return [
		heading(node.name, badge(...nodeState(node))),
		h(
			"section",
			{},
			node.state === "silent" && note("warn", silence),
			node.state === "unreachable" && note("bad", "No working link leads there. Guaranteed events wait for its return."),
			status?.problems?.map((problem) => note("warn", sentence(problem))),
			facts(
				hops > 0 && ["Route", path(node.path ?? [])],
				hops > 0 && ["Delay", `${duration(node.delay_ms)} over ${counted(hops, "link")}`],
				!!node.groups && ["Groups", node.groups.join(", ")],
				!!status && ["Running for", duration(1000 * status.uptime_s)],
				!!status && ["Published here", count(status.events.taken)],
				!!status && ["Relayed", count(status.events.relayed)],
				!!status && [
					"Delivered",
					count(status.events.delivered) + (status.events.late ? `, ${count(status.events.late)} late` : ""),
				],
				node.age_ms !== undefined && ["Dropped", reasons(status?.dropped) || count(node.dropped)],
				(node.age_ms ?? 0) > 5000 && ["Last answer", `${duration(node.age_ms ?? 0)} ago`],
			),
		),
		node.age_ms !== undefined && h("section", {}, h("h3", {}, "Operators"), operatorsOf(node)),
		own.length > 0 &&
			h(
				"section",
				{ "data-key": "links" },
				table(
					["Link to", "Out#", "In#"],
					own.map((link) => trafficRow(link, node.name)),
				),
			),
	];
}

/**
 * @param {MapLink} link
 * @param {string} node
 */
function trafficRow(link, node) {
	const peer = otherEnd(link, node);
	const loads = [node, peer].map((end) => {
		const load = link.directions.find((direction) => direction.from === end)?.load;
		return load ? rate(load.bps) : "–";
	});
	return {
		key: peer,
		cells: [h("a", { href: linkAddress(link) }, peer), ...(link.state === "up" ? loads : [badge(...linkState(link)), ""])],
	};
}

/** @param {MapNode} node */
function operatorsOf({ operators, queries }) {
	if (!queries) {
		const unlisted = `${counted(operators, "operator")}, of queries that are too many to list, or not yours to see.`;
		return h("p", { class: "muted" }, operators > 0 ? unlisted : "None runs here.");
	}
	return queries.map((query) =>
		h(
			"p",
			{ class: "chips" },
			h("a", { href: address("queries", { name: query.name }) }, query.name),
			query.operators.map((id) => code(id)),
		),
	);
}
