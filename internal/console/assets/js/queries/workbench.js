// One query: its text, the node's opinion of that, its graph, and how it runs.
import { call, messageOf, poll } from "../api.js";
import { address, h, show } from "../dom.js";
import { counted } from "../format.js";
import { button, confirmed, heading, note, pending, sentence, toast } from "../parts.js";
import { Editor } from "./editor.js";
import { drawGraph, operatorTable, stateBadge } from "./graph.js";
import { examples, toYAML } from "./text.js";

const checkAfterMs = 250;

/** @type {Map<string, string>} What has been typed and not submitted, by the name of the query that it changes, or "". */
export const drafts = new Map();

export class Workbench {
	#editor = new Editor(
		() => this.#edited(),
		() => this.#submit(),
	);
	#head = h("div");
	#verdict = h("div", { id: "verdict", class: "verdict", role: "status" });
	#canvas = h("div", { class: "canvas" });
	#running = h("div");

	#name;
	#signal;
	#listChanged;
	/** @type {import("../api.js").Polled<Query>} */
	#query;
	/** The running query's text when the editor last took it. */
	#base = "";
	/** @type {Check | undefined} Of the present text. */
	#check;
	/** @type {QueryGraph[]} Of the last text that had no fault. */
	#graphs = [];
	#checking = new AbortController();
	/** Why the last action or check failed. */
	#refusal = "";
	#busy = false;
	#instance = 0;

	/**
	 * @param {HTMLElement} root
	 * @param {string} name Empty for a new query.
	 * @param {AbortSignal} signal
	 * @param {() => void} listChanged
	 */
	constructor(root, name, signal, listChanged) {
		this.#name = name;
		this.#signal = signal;
		this.#listChanged = listChanged;
		root.replaceChildren(this.#head, this.#editor.element, this.#verdict, this.#canvas, this.#running);
		this.#query = poll(
			signal,
			5000,
			async (step) => (name ? call(this.#path(), { signal: step }) : undefined),
			() => this.#follow(),
		);
		signal.addEventListener("abort", () => this.#checking.abort());
		addEventListener("resize", () => this.#draw(), { signal });
		if (name) this.#draw();
		else this.#load(drafts.get("") ?? examples.average);
	}

	#path() {
		return `v1/queries/${encodeURIComponent(this.#name)}`;
	}

	/** Takes a change that was made elsewhere, unless the user is typing one. */
	#follow() {
		const text = this.#query.value?.text;
		if (text && text !== this.#base) {
			this.#base = text;
			this.#load(drafts.get(this.#name) ?? toYAML(text));
		}
		this.#draw();
	}

	/** @param {string} text */
	#load(text) {
		if (text !== this.#editor.text) this.#editor.text = text;
		this.#edited(0);
	}

	#edited(delayMs = checkAfterMs) {
		if (this.#base && this.#editor.text === toYAML(this.#base)) drafts.delete(this.#name);
		else drafts.set(this.#name, this.#editor.text);
		[this.#check, this.#refusal] = [undefined, ""];
		this.#checking.abort();
		this.#checking = new AbortController();
		const signal = this.#checking.signal;
		setTimeout(async () => {
			try {
				this.#check = await call("console/api/check", { json: { text: this.#editor.text, running: this.#base }, signal });
				this.#graphs = this.#check?.queries ?? this.#graphs;
				this.#editor.blame(this.#check?.fault?.line ?? 0);
			} catch (error) {
				if (!signal.aborted) this.#refusal = messageOf(error);
			}
			if (!signal.aborted) this.#draw();
		}, delayMs);
		this.#draw();
	}

	/** What submitting would do, if anything. */
	#action() {
		const check = this.#check;
		if (!check?.queries || this.#busy) return undefined;
		if (!this.#name || check.queries.every((q) => q.name !== this.#name)) return "submit";
		if (check.restart || this.#query.value?.state === "stopped") return "restart";
		return check.changes ? "change" : undefined;
	}

	async #submit() {
		const [action, text, set] = [this.#action(), this.#editor.text, this.#check?.changes];
		const loss =
			"More has changed than parameters that can be set while it runs. It will be stopped and submitted again, and its operators lose their state.";
		if (!action || (action === "restart" && !(await confirmed(`Restart ${this.#name}?`, loss, "Restart")))) return;
		await this.#act(async () => {
			if (action === "change") {
				await call(this.#path(), { method: "PATCH", json: { set } });
				return { done: `Changed ${this.#name}.`, next: this.#name };
			}
			if (action === "restart") await call(this.#path(), { method: "DELETE" });
			/** @type {{queries: QuerySummary[]}} */
			const { queries } = await call("v1/queries", { text }).catch((error) => {
				if (action !== "restart") throw error;
				drafts.set("", text);
				toast("bad", `${this.#name} has stopped, and its new text was refused: ${messageOf(error)}`);
				location.hash = address("queries");
				throw error;
			});
			return { done: `Submitted ${queries.map((q) => q.name).join(", ")}.`, next: queries[0]?.name ?? "" };
		});
	}

	async #stop() {
		if (!(await confirmed(`Stop ${this.#name}?`, "It publishes nothing more, and its operators lose their state.", "Stop")))
			return;
		await this.#act(async () => {
			await call(this.#path(), { method: "DELETE" });
			return { done: `Stopped ${this.#name}.`, next: "" };
		});
	}

	/** @param {() => Promise<{done: string, next: string}>} change It tells which query to show next. */
	async #act(change) {
		[this.#busy, this.#refusal] = [true, ""];
		this.#draw();
		try {
			const { done, next } = await change();
			drafts.delete(this.#name);
			toast("good", done);
			if (next === this.#name) this.#base = "";
			else if (!this.#signal.aborted) location.hash = address("queries", next ? { name: next } : undefined);
		} catch (error) {
			this.#refusal = messageOf(error);
		}
		this.#busy = false;
		this.#query.refresh();
		this.#listChanged();
		this.#draw();
	}

	#draw() {
		if (this.#signal.aborted) return;
		const query = this.#query.value;
		const absent = !!this.#name && !query;
		this.#editor.element.hidden = this.#verdict.hidden = this.#canvas.hidden = absent;
		show(this.#head, this.#heading(query));
		if (absent) return show(this.#running, pending(this.#query.error, "Asking its home…"));
		show(this.#verdict, this.#opinion());
		const run = query?.instances?.[this.#instance] ?? query;
		const placed = run?.operators ?? {};
		this.#canvas.classList.toggle("stale", !!this.#check?.fault);
		show(
			this.#canvas,
			this.#graphs
				.slice(0, 8)
				.map((graph) => drawGraph(graph, graph.name === this.#name ? placed : {}, this.#canvas.clientWidth - 16)),
		);
		show(
			this.#running,
			query && this.#instances(query),
			[...new Set([...(query?.notes ?? []), ...(run?.notes ?? [])])].map((text) => note("warn", sentence(text))),
			Object.keys(placed).length > 0 && operatorTable(placed, this.#graphs[0]?.operators.map((o) => o.id) ?? []),
		);
	}

	/** @param {Query} [query] */
	#heading(query) {
		const action = this.#action();
		const labels = { submit: this.#name ? "Submit as new" : "Submit", restart: "Restart with changes", change: "Apply changes" };
		const label = this.#busy ? "Working…" : labels[action ?? (this.#name ? "change" : "submit")];
		const submit = button(label, () => this.#submit(), {
			class: "primary",
			disabled: !action,
			title: "Ctrl+Enter",
			"data-key": "submit",
		});
		if (!this.#name) {
			const offers = Object.entries(examples).map(([name, text]) =>
				button(name, () => this.#load(text), { class: "small quiet" }),
			);
			return heading("New query", h("span", { class: "row grow" }, h("span", { class: "muted" }, "Examples:"), offers), submit);
		}
		if (!query) return heading(this.#name);
		return heading(
			this.#name,
			h("span", { class: "row grow" }, stateBadge(query.state), h("span", { class: "muted" }, `submitted at ${query.home}`)),
			drafts.has(this.#name) && button("Revert", () => this.#load(toYAML(this.#base)), { class: "quiet", "data-key": "revert" }),
			button("Stop", () => this.#stop(), { disabled: this.#busy, "data-key": "stop" }),
			submit,
		);
	}

	#opinion() {
		const check = this.#check;
		if (this.#refusal) return note("bad", sentence(this.#refusal));
		if (!check) return note("plain", "Checking…");
		if (check.fault) {
			const { line, message } = check.fault;
			return note("bad", !!line && button(`Line ${line}`, () => this.#editor.goTo(line), { class: "small" }), sentence(message));
		}
		switch (this.#action()) {
			case "change":
				return note("info", `Valid. It keeps running, with ${check.changes?.join(", ")}`);
			case "restart":
				return note("warn", "Valid, but this needs a restart, which loses the operators' state.");
			case "submit":
				return note(
					"good",
					`Valid: ${counted(
						this.#graphs.reduce((sum, graph) => sum + graph.operators.length, 0),
						"operator",
					)}.`,
				);
			default:
				return note("plain", this.#busy ? "Waiting for its nodes…" : "This is the query as it runs. Edit it to change it.");
		}
	}

	/** @param {Query} query */
	#instances({ instances = [], instance_count: total }) {
		if (instances.length === 0) return undefined;
		const options = instances.map(({ values = {} }, i) =>
			h(
				"option",
				{ value: i, selected: i === this.#instance },
				Object.entries(values)
					.map((pair) => pair.join(" = "))
					.join(", "),
			),
		);
		const onchange = (/** @type {Event} */ { target }) => {
			if (target instanceof HTMLSelectElement) this.#instance = Number(target.value);
			this.#draw();
		};
		return h(
			"label",
			{ class: "toolbar muted" },
			`A template with ${counted(total, "instance")}. Shown:`,
			h("select", { onchange }, options),
		);
	}
}
