// A query's operators, and where they run.
import { h, svg } from "../dom.js";
import { clip, count, reasons } from "../format.js";
import { layered, remembered } from "../layout.js";
import { nodeAddress } from "../mesh/links.js";
import { badge, table } from "../parts.js";

const box = { width: 162, height: 72 };
const layOut = remembered(layered);

/** @type {Record<string, Tone>} */
const tones = { running: "good", placing: "info", waiting: "warn", suspended: "warn", stopped: "plain" };

/** @param {string} state */
export const stateBadge = (state) => badge(tones[state] ?? "bad", state);

/** @param {PlacedOperator} [operator] */
const nodesOf = (operator) =>
	[...new Set([operator?.node, ...(operator?.parts ?? []).map((part) => part.node)])].filter((node) => !!node).map(String);

/**
 * @param {QueryGraph} query
 * @param {Record<string, PlacedOperator>} placed
 * @param {number} width The room that there is.
 */
export function drawGraph({ name, operators }, placed, width) {
	const edges = operators.flatMap(({ id, in: inputs = [] }) =>
		inputs.map((from, port) => ({ id: `${id} ${port}`, from, to: id })),
	);
	const layout = layOut(
		operators.map(({ id }) => ({ id, ...box })),
		edges,
		width < 640,
	);
	const byID = new Map(Object.entries(placed));
	const hosts = [...new Set([...byID.values()].flatMap(nodesOf))].sort();
	const vertices = operators.map(({ id, type, params = [] }) => {
		const { x, y } = layout.vertices.get(id) ?? { x: 0, y: 0 };
		const [node, ...others] = nodesOf(byID.get(id));
		const lead = (params.find((p) => /^(subject|where|fn|command|within|value): /.test(p)) ?? params[0])?.replace(
			/^(subject|where|fn|command): /,
			"",
		);
		return svg(
			"g",
			{
				"data-key": id,
				class: node ? "vertex placed" : "vertex",
				transform: `translate(${x - box.width / 2} ${y - box.height / 2})`,
				style: { "--host": node ? `var(--series-${hosts.indexOf(node) % 6})` : "var(--faint)" },
			},
			svg("title", {}, [`${id}: ${type}`, ...params].join("\n")),
			svg("rect", { class: "box", ...box, rx: 10 }),
			svg("text", { class: "name", x: 11, y: 21 }, clip(id, 18)),
			svg("text", { class: "param", x: 11, y: 40 }, clip(lead ?? "", 21)),
			svg("text", { class: "small", x: 11, y: 60 }, clip(type, node ? 10 : 24)),
			node &&
				svg(
					"text",
					{ class: "host", x: box.width - 11, y: 60 },
					`● ${clip(node, 11)}${others.length > 0 ? ` +${others.length}` : ""}`,
				),
		);
	});
	const arrow = { id: "arrow", viewBox: "0 0 8 8", refX: 8, refY: 4, markerWidth: 5, markerHeight: 5, orient: "auto" };
	const scale = Math.min(Math.max(width / layout.width, 0.7), 1);
	return svg(
		"svg",
		{
			class: "graph",
			role: "img",
			"aria-label": `Graph of the query ${name}: ${edges.map(({ from, to }) => `${from} to ${to}`).join(", ")}`,
			viewBox: `0 0 ${layout.width} ${layout.height}`,
			width: Math.floor(scale * layout.width),
			height: Math.floor(scale * layout.height),
		},
		svg("marker", arrow, svg("path", { d: "M0,0L8,4L0,8z" })),
		edges.map(({ id }) => svg("path", { class: "edge", d: layout.edges.get(id)?.d, "marker-end": "url(#arrow)" })),
		vertices,
	);
}

/**
 * @param {Record<string, PlacedOperator>} placed
 * @param {string[]} order
 */
export function operatorTable(placed, order) {
	const rows = Object.entries(placed)
		.sort(([a], [b]) => order.indexOf(a) - order.indexOf(b))
		.map(([id, o]) => {
			const hosts = nodesOf(o).map((node, i) => [i > 0 && ", ", h("a", { href: nodeAddress(node) }, node)]);
			return {
				key: id,
				cells: [
					h("b", {}, id),
					o.type,
					hosts.length > 0 ? hosts : "–",
					stateBadge(o.state),
					count(o.in),
					count(o.out),
					reasons(o.counts) || "–",
				],
			};
		});
	return table(["Operator", "Type", "Node", "State", "In#", "Out#", "Counted"], rows);
}
