import { call, poll } from "./api.js";
import { address, h, show } from "./dom.js";
import { duration, frequency, some } from "./format.js";
import { code, empty, entry, form, heading, list, note, pending, priority, reveal, textField } from "./parts.js";
import { watch } from "./watch.js";

/** @type {View} */
export function subjectsView(root, signal) {
	const search = textField("Filter, or type any subject", { type: "search", oninput: draw });
	const [entries, detail] = [h("div", { class: "entries" }), h("section", { class: "card detail" })];
	const watchTyped = () => {
		if (search.value.trim()) location.hash = address("subjects", { subject: search.value.trim() });
	};
	const side = h(
		"section",
		{ class: "card side" },
		heading("Subjects"),
		form(watchTyped, search, h("button", {}, "Watch")),
		entries,
	);
	root.append(side, detail);

	let chosen = "";
	let watching = new AbortController();
	signal.addEventListener("abort", () => watching.abort());

	/** @type {import("./api.js").Polled<SubjectList>} */
	const polled = poll(signal, 1000, (step) => call("console/api/subjects", { signal: step }), draw);

	function draw() {
		if (!polled.value) return show(entries, pending(polled.error, "Asking the nodes…"));
		const { subjects, partial, missing } = polled.value;
		const wanted = search.value.trim().toLowerCase().split(/[*>]/);
		const matching = subjects.filter(({ subject }) => wanted.every((part) => subject.toLowerCase().includes(part)));
		const rows = matching.map((s) => {
			const quiet = s.events_per_s === 0 || s.quiet_s > Math.max(5, 3 / s.events_per_s);
			const last = s.quiet_s > 0 ? `last ${duration(1000 * s.quiet_s)} ago` : "just now";
			return entry({
				key: `${s.node} ${s.subject}`,
				href: address("subjects", { subject: s.subject }),
				current: s.subject === chosen,
				title: s.subject,
				mark: priority(s.priority),
				detail: `${s.node} · ${quiet ? last : frequency(s.events_per_s)}`,
			});
		});
		const none =
			subjects.length > 0
				? empty("subjects", "None matches", "Press Enter to watch it all the same.")
				: empty("subjects", "Nothing published yet", "Try ", code("weir pub plant.tank1.level 97"), ".");
		show(
			entries,
			rows.length > 0 ? list(rows) : none,
			partial && note("info", "There may be more than these. Type any subject to watch it."),
			missing && note("plain", `No list yet from ${some(missing)}.`),
		);
	}

	return (params) => {
		chosen = params.get("subject") ?? "";
		watching.abort();
		watching = new AbortController();
		detail.replaceChildren();
		if (chosen) {
			watch(detail, chosen, watching.signal);
			reveal(detail);
		} else {
			const help = ["Its numbers are charted as they arrive. Wildcards work too, as in ", code("plant.*.level"), "."];
			detail.append(empty("subjects", "Choose a subject", help));
		}
		draw();
	};
}
