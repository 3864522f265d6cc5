import { call, poll } from "../api.js";
import { Chart } from "../chart.js";
import { h, show } from "../dom.js";
import { count, counted, duration, rate } from "../format.js";
import { badge, code, empty, heading, icon, meter, note, path, pending, priority, reveal, table } from "../parts.js";
import { Controls } from "./lab.js";
import { busier, idOf, linkAddress, linkState, nodeAddress, nodeState, otherEnd, queuesOf, shareOf } from "./links.js";
import { drawMap } from "./map.js";
import { linkPanel, nodePanel } from "./panel.js";

const historySeconds = 60;

/** @type {View} */
export function meshView(root, signal, session) {
	const [top, canvas, bottom] = [h("div"), h("div", { class: "canvas" }), h("div")];
	const panel = h("aside", { class: "card panel", "aria-label": "Particulars" });
	const [links, routes] = [h("section", { class: "card links" }), h("section", { class: "card routes" })];
	root.append(h("section", { class: "card map" }, top, canvas, bottom), panel, links, routes);

	const chart = new Chart(signal, { label: "The link's load", height: 130, format: rate, fromZero: true });
	/** @type {Map<string, [number, number][]>} The load of each direction, by its two ends. */
	let history = new Map();
	/** @type {{node?: string, link?: string}} */
	let chosen = {};
	let zoom = 1;
	const began = Date.now() / 1000;

	/** @type {import("../api.js").Polled<{mesh: MeshMap, lab: Lab | null, status?: Status}>} */
	const polled = poll(
		signal,
		1000,
		async (step) => {
			/** @type {[MeshMap, Lab | null, Status | undefined]} */
			const [mesh, lab, status] = await Promise.all([
				call("console/api/map", { signal: step }),
				polled.value?.lab === null ? null : call("console/api/lab", { signal: step }),
				chosen.node === session.node ? call("v1/status", { signal: step }) : undefined,
			]);
			history = remember(history, mesh);
			return { mesh, lab, status };
		},
		draw,
	);

	/** @param {number} factor */
	function zoomButton(factor) {
		const next = zoom * factor;
		const onclick = () => {
			zoom = next;
			draw();
		};
		const name = factor > 1 ? "Zoom in" : "Zoom out";
		return h(
			"button",
			{ class: "quiet square", onclick, disabled: next < 0.99 || next > 6, "aria-label": name, title: name },
			icon(factor > 1 ? "plus" : "minus"),
		);
	}

	function draw() {
		root.classList.toggle("waiting", !polled.value);
		if (!polled.value) return show(canvas, pending(polled.error, "Mapping the mesh…"));
		const { mesh, lab, status } = polled.value;
		const controls = lab ? new Controls(lab, polled.refresh) : undefined;
		const alone = mesh.nodes.length === 1;
		show(top, heading("Mesh", summary(mesh), !alone && h("span", { class: "row" }, zoomButton(1 / 1.4), zoomButton(1.4))));
		show(canvas, drawMap(mesh, chosen, canvas.clientWidth - 16, zoom), alone && lonely());
		show(
			bottom,
			mesh.partial &&
				note(
					"info",
					"This is the part of a larger mesh that is near this node. For another part, open the console of a node there.",
				),
			controls?.strip(mesh.nodes.some((node) => node.operators > 0)),
		);
		links.hidden = routes.hidden = alone;
		show(links, heading("Links"), linkTable(mesh, chosen.link, controls));
		show(routes, heading(`Routes from ${session.node}`), routeTable(mesh, chosen.node));

		const link = mesh.links.find((l) => idOf(l) === chosen.link);
		const node = mesh.nodes.find((n) => n.name === chosen.node);
		if (link) {
			show(panel, linkPanel(link, chart.element, controls?.linkSection(link)));
			const series = [link.a, link.b].map((end) => ({
				label: `from ${end}`,
				points: history.get(`${end} ${otherEnd(link, end)}`) ?? [],
			}));
			chart.draw(series, Math.min(Math.max(Date.now() / 1000 - began, 15), historySeconds));
		} else {
			const gone = empty("mesh", "Not on the map", "It may have left the mesh. Choose a node or a link.");
			show(panel, node ? nodePanel(node, mesh.links, node.name === session.node ? status : undefined) : gone);
		}
	}

	addEventListener("resize", draw, { signal });
	return (params) => {
		const link = params.get("link");
		chosen = link ? { link } : { node: params.get("node") ?? session.node };
		draw();
		if (polled.value && params.size > 0) reveal(panel);
	};
}

/**
 * @param {Map<string, [number, number][]>} history
 * @param {MeshMap} mesh
 */
function remember(history, mesh) {
	const now = Date.now() / 1000;
	/** @type {typeof history} */
	const next = new Map();
	for (const link of mesh.links) {
		for (const from of [link.a, link.b]) {
			const key = `${from} ${otherEnd(link, from)}`;
			const points = history.get(key)?.filter(([at]) => at > now - historySeconds - 2) ?? [];
			const load = link.directions.find((direction) => direction.from === from)?.load;
			next.set(key, load ? [...points, [now, load.bps]] : points);
		}
	}
	return next;
}

function lonely() {
	const help = ["Start another with ", code("--peer HOST:PORT"), ", naming this node's ", code("--link-listen"), " address. "];
	return h(
		"div",
		{ class: "empty" },
		h("h3", {}, "This node has no links yet"),
		h("p", {}, help, "To see a mesh at work first, run ", code("weir demo"), "."),
	);
}

/** @param {MeshMap} mesh */
function summary({ nodes, links }) {
	const unreachable = nodes.filter((node) => node.state === "unreachable").length;
	const toned = (/** @type {Tone} */ tone) => links.filter((link) => linkState(link)[0] === tone).length;

	return h(
		"span",
		{ class: "row grow" },
		h("span", { class: "muted" }, `${counted(nodes.length, "node")} · ${counted(links.length, "link")}`),
		unreachable > 0 && badge("bad", `${counted(unreachable, "node")} unreachable`),
		toned("bad") > 0 && badge("bad", `${counted(toned("bad"), "link")} lost`),
		toned("warn") > 0 && badge("warn", `${counted(toned("warn"), "link")} full`),
	);
}

/**
 * @param {MeshMap} mesh
 * @param {string | undefined} chosen
 * @param {Controls} [controls]
 */
function linkTable(mesh, chosen, controls) {
	const rows = mesh.links
		.toSorted((a, b) => (idOf(a) < idOf(b) ? -1 : 1))
		.map((link) => {
			const [main, [tone, state], queues] = [busier(link), linkState(link), queuesOf(link)];
			const share = link.state === "up" ? shareOf(main) : undefined;
			const cells = [
				h("a", { href: linkAddress(link) }, `${link.a} ↔ ${link.b}`),
				badge(tone, state),
				link.state === "up" ? duration(link.delay_ms) : "–",
				h(
					"span",
					{ class: "load" },
					share !== undefined && meter(share, tone === "warn" ? "warn" : "info"),
					link.state === "up" && main?.load ? rate(main.load.bps) : "–",
				),
				h(
					"span",
					{ class: "queues" },
					queues.length > 0 ? queues.map(([level, events]) => h("span", {}, priority(level), " ", count(events))) : "–",
				),
			];
			return { key: idOf(link), current: idOf(link) === chosen, cells: controls ? [...cells, controls.cutButton(link)] : cells };
		});
	return table(["Link", "State", "Delay#", "Load#", "Queue", ...(controls ? ["Emulation#"] : [])], rows);
}

/**
 * @param {MeshMap} mesh
 * @param {string} [chosen]
 */
function routeTable(mesh, chosen) {
	const rows = mesh.nodes
		.slice(1)
		.sort((a, b) => (a.name < b.name ? -1 : 1))
		.map((node) => {
			const via = node.path?.slice(1, -1);
			const way = [
				via && (via.length > 0 ? path(via) : h("span", { class: "muted" }, "direct")),
				" ",
				node.state !== "answering" && badge(...nodeState(node)),
			];
			return {
				key: node.name,
				current: node.name === chosen,
				cells: [h("a", { href: nodeAddress(node.name) }, node.name), way, via ? duration(node.delay_ms) : "–"],
			};
		});
	return table(["To", "Via", "Delay#"], rows);
}
