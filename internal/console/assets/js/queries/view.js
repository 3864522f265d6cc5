import { call, poll } from "../api.js";
import { address, h, show } from "../dom.js";
import { count, some } from "../format.js";
import { code, empty, entry, heading, icon, list, note, pending, reveal } from "../parts.js";
import { stateBadge } from "./graph.js";
import { examples } from "./text.js";
import { drafts, Workbench } from "./workbench.js";

/** @type {View} */
export function queriesView(root, signal, session) {
	if (!session.queries) {
		const help = ["Log in as another user, or give this one ", code("queries: true"), " in the node's configuration."];
		root.append(h("section", { class: "card whole" }, empty("queries", `${session.user} may not manage queries`, help)));
		return () => {};
	}
	const [entries, detail] = [h("div", { class: "entries" }), h("section", { class: "card detail" })];
	const fresh = h("a", { class: "button", href: address("queries") }, icon("plus"), "New");
	root.append(h("section", { class: "card side" }, heading("Queries", h("span", { class: "grow" }), fresh), entries), detail);

	let chosen = "";
	let working = new AbortController();
	signal.addEventListener("abort", () => working.abort());

	/** @type {import("../api.js").Polled<QueryList>} */
	const all = poll(signal, 5000, (step) => call("v1/queries", { signal: step }), draw);

	function draw() {
		if (!all.value) return show(entries, pending(all.error, "Listing the queries…"));
		const { queries, unreached, omitted } = all.value;
		const rows = queries.map((q) =>
			entry({
				key: `${q.home} ${q.name}`,
				href: address("queries", { name: q.name }),
				current: q.name === chosen,
				title: q.name,
				mark: stateBadge(q.state),
				detail: q.nodes ? `on ${some(q.nodes)}` : "not placed yet",
			}),
		);
		show(
			entries,
			rows.length > 0
				? list(rows)
				: empty("queries", "No query runs", "Start from an example. Its operators place themselves near the sensors."),
			unreached && note("warn", `No answer from ${some(unreached)}, whose queries are missing here.`),
			!!omitted && note("plain", `${count(omitted)} more did not fit.`),
		);
	}

	return (params) => {
		chosen = params.get("name") ?? "";
		const example = new Map(Object.entries(examples)).get(params.get("example") ?? "");
		if (example) drafts.set("", example);
		working.abort();
		working = new AbortController();
		new Workbench(detail, chosen, working.signal, all.refresh);
		draw();
		if (chosen) reveal(detail);
	};
}
