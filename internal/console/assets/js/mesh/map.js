// The picture of the mesh: cards and labelled links for a small one, and dots for a large one.
import { svg } from "../dom.js";
import { clip, count, counted, duration, rate } from "../format.js";
import { layered, remembered, sprung } from "../layout.js";
import { urgency } from "../parts.js";
import { busier, idOf, linkAddress, linkState, nodeAddress, nodeState, otherEnd, queuesOf, shareOf } from "./links.js";

/** @import { Curve } from "../layout.js" */

const card = { width: 128, head: 50, row: 21, rows: 7 };
const label = { width: 100, height: 62 };
const layOutSmall = remembered(layered);
const layOutLarge = remembered(sprung);

/**
 * @param {MeshMap} mesh
 * @param {{node?: string, link?: string}} chosen
 * @param {number} width The room that there is.
 * @param {number} zoom
 */
export function drawMap(mesh, chosen, width, zoom) {
	const edges = towardsHere(mesh);
	const nodes = mesh.nodes.toSorted((a, b) => (a.name < b.name ? -1 : 1));
	const cards = nodes.length <= 10 && edges.length <= 14 && fittingCards(nodes, edges, width);
	const layout =
		cards ||
		layOutLarge(
			nodes.map(({ name }) => ({ id: name, width: 0, height: 0 })),
			edges,
		);
	const path = mesh.nodes.find((node) => node.name === chosen.node)?.path ?? [];
	const onRoute = new Set(path.slice(1).map((b, i) => idOf({ a: path[i] ?? "", b })));
	const starts = new Map(edges.map((edge) => [edge.id, edge.from]));

	const links = mesh.links.map((link) => {
		const [id, curve] = [idOf(link), layout.edges.get(idOf(link))];
		return (
			curve &&
			drawLink(link, curve, { from: starts.get(id), labelled: !!cards, chosen: id === chosen.link, onRoute: onRoute.has(id) })
		);
	});
	const vertices = nodes.map((node) => {
		const { x, y } = layout.vertices.get(node.name) ?? { x: 0, y: 0 };
		const [tone, state] = nodeState(node);
		const here = node === mesh.nodes[0];
		return svg(
			"a",
			{
				"data-key": `node ${node.name}`,
				class: `node ${tone}${here ? " this" : ""}`,
				href: nodeAddress(node.name),
				"aria-current": node.name === chosen.node || undefined,
				"aria-label": `Node ${node.name}, ${state}, ${counted(node.operators, "operator")}`,
			},
			svg("title", {}, `${node.name}: ${state}`),
			svg("g", { transform: `translate(${x} ${y})` }, cards ? drawCard(node, here) : drawDot(node)),
		);
	});
	const scale = zoom * Math.min(width / layout.width, cards ? 1.15 : 620 / layout.height, 1.15);
	const size = {
		viewBox: `0 0 ${layout.width} ${layout.height}`,
		width: Math.floor(scale * layout.width),
		height: Math.floor(scale * layout.height),
	};
	return svg(
		"svg",
		{ class: `graph ${cards ? "cards" : "dots"}`, role: "group", "aria-label": "Map of the mesh", ...size },
		links,
		vertices,
	);
}

/**
 * Lays out cards across or down, unless they would be too small to read either way.
 * @param {MapNode[]} nodes
 * @param {import("../layout.js").Edge[]} edges
 * @param {number} width
 */
function fittingCards(nodes, edges, width) {
	const vertices = nodes.map((node) => ({ id: node.name, width: card.width, height: heightOf(node) }));
	const layout = layOutSmall(
		vertices,
		edges.map((edge) => ({ ...edge, ...label })),
		width < 640,
	);
	return width / layout.width > 0.58 && layout;
}

/**
 * Points each link towards this node, whatever its state, so that the picture stands still when one fails.
 * @param {MeshMap} mesh
 */
function towardsHere({ nodes, links }) {
	const touching = (/** @type {string} */ name) => links.filter((link) => link.a === name || link.b === name);
	const hops = new Map([[nodes[0]?.name ?? "", 0]]);
	for (const [name, distance] of hops) {
		for (const link of touching(name)) if (!hops.has(otherEnd(link, name))) hops.set(otherEnd(link, name), distance + 1);
	}
	const rank = new Map(nodes.map(({ name }) => [name, (hops.get(name) ?? nodes.length) + touching(name).length / 1000]));
	return links
		.map((link) => {
			const from = (rank.get(link.a) ?? 0) >= (rank.get(link.b) ?? 0) ? link.a : link.b;
			return { id: idOf(link), from, to: otherEnd(link, from) };
		})
		.sort((a, b) => (a.id < b.id ? -1 : 1));
}

/**
 * @param {MapLink} link
 * @param {Curve} curve
 * @param {{from?: string, labelled: boolean, chosen: boolean, onRoute: boolean}} look
 */
function drawLink(link, { x, y, d }, { from, labelled, chosen, onRoute }) {
	const [tone, state] = linkState(link);
	const main = busier(link);
	const flowing = link.state === "up" && !!main?.load?.events_per_s;
	const width = flowing ? Math.min(Math.max(Math.log10(main?.load?.bps ?? 1) - 1.5, 2), labelled ? 5 : 4) : 1.5;
	const summary = `Link ${link.a} to ${link.b}, ${state}, ${duration(link.delay_ms)}${main?.load ? `, ${rate(main.load.bps)}` : ""}`;
	return svg(
		"a",
		{
			"data-key": `link ${idOf(link)}`,
			class: `link ${tone}${flowing ? " flowing" : ""}${onRoute ? " on-route" : ""}`,
			href: linkAddress(link),
			tabindex: labelled ? undefined : -1, // the table has them too
			"aria-current": chosen || undefined,
			"aria-label": summary,
		},
		svg("title", {}, summary),
		svg("path", { class: "halo", d }),
		svg("path", { class: "wire", d, "stroke-width": width.toFixed(1) }),
		svg("path", { class: `flow${main?.from === from ? "" : " backwards"}`, d, "stroke-width": (width * 0.55).toFixed(1) }),
		labelled && svg("g", { transform: `translate(${x} ${y})` }, drawLabel(link)),
	);
}

/** @param {MapLink} link */
function drawLabel(link) {
	const [main, queues, up] = [busier(link), queuesOf(link), link.state === "up"];
	const share = up && (shareOf(main) ?? 0) >= 0.5 ? shareOf(main) : undefined;
	const height = queues.length > 0 ? label.height : 44;
	const [left, top, inner] = [-label.width / 2, -height / 2, label.width - 20];
	const load = main?.load ? rate(main.load.bps) : "up";
	const detail = [duration(link.delay_ms), share !== undefined && `${Math.round(100 * share)}%`];
	const shown = queues.length > 2 ? [queues[0], queues.at(-1)] : queues;
	const brief = (/** @type {number} */ events) =>
		shown.length > 1 && events > 999 ? `${Math.round(events / 1000)}k` : count(events);
	return [
		svg("rect", { class: "box", x: left, y: top, width: label.width, height, rx: 9 }),
		svg("text", { class: "strong", y: top + 18 }, up ? load : linkState(link)[1]),
		svg(
			"text",
			{ class: "small", y: top + 33 },
			up ? detail.filter(Boolean).join(" · ") : link.state === "unknown" ? "state unknown" : "no traffic",
		),
		share !== undefined && svg("path", { class: "gauge", d: `M${left + 10},${top + 39}h${(share * inner).toFixed(1)}` }),
		queues.length > 0 &&
			svg(
				"text",
				{ class: "small queue", y: top + 54 },
				shown.map(
					(q, i) =>
						q &&
						svg(
							"tspan",
							{ class: urgency(q[0]), dx: i * 8 },
							`P${q[0]} ${brief(q[1])}${shown.length === 1 && q[1] < 1e4 ? " waiting" : ""}`,
						),
				),
			),
	];
}

/**
 * The rows of a card: its operators, or as many as fit.
 * @param {MapNode} node
 */
function rowsOf(node) {
	const rows = (node.queries ?? []).flatMap((query) =>
		query.operators.map((id) => ({ text: id, title: `${id}, of the query ${query.name}` })),
	);
	if (rows.length <= card.rows) return rows;
	return [
		...rows.slice(0, card.rows - 1),
		{ text: `and ${rows.length - card.rows + 1} more`, title: "Choose the node to see them all" },
	];
}

/** @param {MapNode} node */
const heightOf = (node) => card.head + (rowsOf(node).length > 0 ? rowsOf(node).length * card.row + 5 : 0);

/**
 * @param {MapNode} node
 * @param {boolean} here
 */
function drawCard(node, here) {
	const [left, top] = [-card.width / 2, -heightOf(node) / 2];
	const state = node.state === "answering" ? `${duration(node.delay_ms)} away` : nodeState(node)[1];
	const unlisted = node.operators > 0 && !node.queries ? ` · ${count(node.operators)} op.` : "";
	return [
		svg("rect", { class: "box", x: left, y: top, width: card.width, height: heightOf(node), rx: 10 }),
		svg("circle", { class: "light", cx: left + 15, cy: top + 18, r: 4 }),
		svg("text", { class: "name", x: left + 26, y: top + 23 }, clip(node.name, 12)),
		svg("text", { class: "small", x: left + 11, y: top + 40 }, (here ? "this node" : state) + unlisted),
		...rowsOf(node).map(({ text, title }, i) =>
			svg(
				"g",
				{ class: "operator", transform: `translate(${left + 8} ${top + card.head + i * card.row})` },
				svg("title", {}, title),
				svg("rect", { width: card.width - 16, height: card.row - 3, rx: 5 }),
				svg("text", { x: 7, y: 13 }, clip(text, 15)),
			),
		),
	];
}

/** @param {MapNode} node */
function drawDot(node) {
	return [
		svg("circle", { class: "dot", r: node.operators > 0 ? 11 : 7 }),
		node.operators > 0 && svg("text", { class: "tally", y: 4 }, node.operators > 99 ? "99+" : node.operators),
		svg("text", { class: "name", y: node.operators > 0 ? 25 : 21 }, clip(node.name, 14)),
	];
}
