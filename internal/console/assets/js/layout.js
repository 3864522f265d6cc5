// Where a graph's vertices and edges go.

/** @typedef {{id: string, width: number, height: number}} Vertex */
/** @typedef {{id: string, from: string, to: string, width?: number, height?: number}} Edge Its size is that of its label. */
/** @typedef {Point & {d: string}} Curve An SVG path from its first vertex to its second, and the place of its label. */
/** @typedef {{width: number, height: number, vertices: Map<string, Point>, edges: Map<string, Curve>}} Layout */

/**
 * Lays out in ranks, with all edges pointing right or down.
 * @param {Vertex[]} vertices
 * @param {Edge[]} edges
 * @param {boolean} down
 * @returns {Layout}
 */
export function layered(vertices, edges, down) {
	const graph = new dagre.Graph({ multigraph: true });
	graph.setGraph({
		rankdir: down ? "TB" : "LR",
		nodesep: down ? 20 : 44,
		edgesep: 24,
		ranksep: down ? 44 : 56,
		marginx: 14,
		marginy: 14,
	});
	// The library keeps names as keys of plain objects, where one such as "constructor" is taken.
	for (const { id, width, height } of vertices) graph.setNode(`_${id}`, { width, height });
	for (const { id, from, to, width = 0, height = 0 } of edges)
		graph.setEdge(`_${from}`, `_${to}`, { width, height, labelpos: "c" }, id);
	dagre.layout(graph);

	/**
	 * Where an edge leaves or enters a vertex: on one side, and towards its next bend.
	 * @param {string} id
	 * @param {number} side
	 * @param {Point} towards
	 */
	function port(id, side, towards) {
		const { x, y, width, height } = graph.node(`_${id}`);
		const lean = (/** @type {number} */ offset, /** @type {number} */ room) => Math.max(-room, Math.min(offset, room));
		if (down) return { x: x + lean(towards.x - x, width / 4), y: y + (side * height) / 2 };
		return { x: x + (side * width) / 2, y: y + lean(towards.y - y, height / 4) };
	}
	/** @param {Edge} edge */
	function curve({ id, from, to, width }) {
		/** @type {Point & {points: Point[]}} */
		const { x, y, points } = graph.edge(`_${from}`, `_${to}`, id);
		const bends = points.length > 3 || width ? points.slice(1, -1) : [];
		const [start, end] = [port(from, 1, bends[0] ?? graph.node(`_${to}`)), port(to, -1, bends.at(-1) ?? graph.node(`_${from}`))];
		return { x, y, d: smooth([start, ...bends, end], down) };
	}
	return {
		width: graph.graph().width ?? 0,
		height: graph.graph().height ?? 0,
		vertices: new Map(vertices.map(({ id }) => [id, graph.node(`_${id}`)])),
		edges: new Map(edges.map((edge) => [edge.id, curve(edge)])),
	};
}

/**
 * @param {Point[]} points
 * @param {boolean} down
 */
function smooth(points, down) {
	return points
		.map(({ x, y }, i) => {
			const last = points[i - 1];
			if (!last) return `M${x},${y}`;
			const [midX, midY] = [(last.x + x) / 2, (last.y + y) / 2];
			return down ? `C${last.x},${midY} ${x},${midY} ${x},${y}` : `C${midX},${last.y} ${midX},${y} ${x},${y}`;
		})
		.join("");
}

/**
 * Lays out by springs, which suits a graph that is too large for ranks. The same graph gives the same picture.
 * @param {Vertex[]} vertices
 * @param {Edge[]} edges
 * @returns {Layout}
 */
export function sprung(vertices, edges) {
	const margin = 56;
	const nodes = vertices.map(({ id }) => ({ id, x: NaN, y: NaN }));
	const links = edges.map(({ from, to }) => ({ source: from, target: to }));
	d3.forceSimulation(nodes)
		.stop()
		.force(
			"links",
			d3
				.forceLink(links)
				.id((_, i) => nodes[i]?.id ?? "")
				.distance(60),
		)
		.force("apart", d3.forceManyBody().strength(-320))
		.force("labels", d3.forceCollide(34))
		.force("x", d3.forceX().strength(0.035))
		.force("y", d3.forceY().strength(0.11))
		.tick(300);
	const [left, top] = [Math.min(...nodes.map((n) => n.x)) - margin, Math.min(...nodes.map((n) => n.y)) - margin];
	const places = new Map(nodes.map(({ id, x, y }) => [id, { x: x - left, y: y - top }]));
	/** @param {Edge} edge */
	function line({ from, to }) {
		const [a = { x: 0, y: 0 }, b = a] = [places.get(from), places.get(to)];
		return { x: (a.x + b.x) / 2, y: (a.y + b.y) / 2, d: `M${a.x},${a.y}L${b.x},${b.y}` };
	}
	return {
		width: Math.max(...nodes.map((n) => n.x)) - left + margin,
		height: Math.max(...nodes.map((n) => n.y)) - top + margin,
		vertices: places,
		edges: new Map(edges.map((edge) => [edge.id, line(edge)])),
	};
}

/**
 * Remembers the last layout, since most changes leave the graph as it is.
 * @template {unknown[]} Arguments
 * @param {(...graph: Arguments) => Layout} layOut
 * @returns {(...graph: Arguments) => Layout}
 */
export function remembered(layOut) {
	/** @type {{key: string, layout: Layout} | undefined} */
	let last;
	return (...graph) => {
		const key = JSON.stringify(graph);
		if (last?.key !== key) last = { key, layout: layOut(...graph) };
		return last.layout;
	};
}
