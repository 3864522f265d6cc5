// The pieces that several views are made of.
import { messageOf } from "./api.js";
import { h, svg } from "./dom.js";

/** @import { Attributes, Child } from "./dom.js" */

const icons = {
	mesh: "M7 6a2 2 0 1 1-4 0 2 2 0 0 1 4 0m14 3a2 2 0 1 1-4 0 2 2 0 0 1 4 0m-9 10a2 2 0 1 1-4 0 2 2 0 0 1 4 0M7 6.5l10 2M6 8l3.3 9m2.2.5 6-7",
	subjects: "M3 13h4l3-8 4 14 3-6h4",
	subscriptions: "M4 13h4l2 3h4l2-3h4M4 13l2.5-8h11l2.5 8v6H4z",
	traces: "M4 6h7M8 12h8m-3 6h7",
	queries: "M4 5h16l-6 8v6l-4-2v-4z",
	theme: "M20 12a8 8 0 1 1-16 0 8 8 0 0 1 16 0m-8-8v16m0-12h6m-6 4h8m-8 4h6",
	warning: "M12 4 3 20h18zm0 6v4m0 3v.01",
	plus: "M12 5v14M5 12h14",
	minus: "M5 12h14",
};

/** @typedef {keyof typeof icons} Icon */

/** @param {Icon} name */
export const icon = (name) =>
	svg("svg", { class: "icon", viewBox: "0 0 24 24", "aria-hidden": true }, svg("path", { d: icons[name] }));

/**
 * @param {Tone} tone
 * @param {string} text
 */
export const badge = (tone, text) => h("span", { class: `badge ${tone}` }, text);

/** @param {number} priority */
export const urgency = (priority) => (priority >= 7 ? "high" : priority >= 4 ? "middle" : "low");

/** @param {number} level */
export const priority = (level) => h("span", { class: `priority ${urgency(level)}`, title: `Priority ${level}` }, `P${level}`);

/** @param {string[]} nodes */
export function path(nodes) {
	return h(
		"span",
		{ class: "path" },
		nodes.map((node, i) => [i > 0 && h("span", { class: "arrow" }, " → "), h("span", {}, node)]),
	);
}

/**
 * @param {number} share From 0 to 1.
 * @param {Tone} tone
 */
export function meter(share, tone) {
	return h("span", { class: `meter ${tone}` }, h("span", { style: { width: `${Math.round(100 * Math.min(share, 1))}%` } }));
}

/** @param {Child[]} children */
export const code = (...children) => h("code", {}, ...children);

/**
 * @param {string} label
 * @param {() => void} act
 * @param {Attributes} [attributes]
 */
export const button = (label, act, attributes) => h("button", { type: "button", onclick: act, ...attributes }, label);

/**
 * A row of buttons, of which one is chosen.
 * @template Value
 * @param {string} label
 * @param {[Value, string][]} options
 * @param {Value} chosen
 * @param {(value: Value) => void} choose
 */
export function choice(label, options, chosen, choose) {
	return h(
		"div",
		{ class: "choice", role: "group", "aria-label": label },
		options.map(([value, text]) => button(text, () => choose(value), { "aria-pressed": value === chosen })),
	);
}

/**
 * @param {Child} title
 * @param {Child[]} beside
 */
export const heading = (title, ...beside) => h("header", { class: "heading" }, h("h2", {}, title), ...beside);

/**
 * @param {Icon} picture
 * @param {string} title
 * @param {Child[]} help
 */
export function empty(picture, title, ...help) {
	return h("div", { class: "empty" }, icon(picture), h("h3", {}, title), h("p", {}, ...help));
}

/**
 * @param {Tone} tone
 * @param {Child[]} children
 */
export const note = (tone, ...children) => h("p", { class: `note ${tone}` }, ...children);

/** @param {string} text The node's messages start in lower case. */
export const sentence = (text) =>
	text.replace(/^[a-z](?=[a-z']* )/, (first) => first.toUpperCase()) + (/[.?]$/.test(text) ? "" : ".");

/**
 * Stands in for an answer that has not come, or has failed.
 * @param {unknown} error
 * @param {string} waiting
 */
export function pending(error, waiting) {
	if (error) return h("div", { class: "empty failed", role: "alert" }, icon("warning"), h("p", {}, sentence(messageOf(error))));
	return h("div", { class: "empty", role: "status" }, h("span", { class: "spinner" }), h("p", {}, waiting));
}

/** @param {([string, Child] | false)[]} rows */
export function facts(...rows) {
	return h(
		"dl",
		{ class: "facts" },
		rows.map((row) => row && h("div", {}, h("dt", {}, row[0]), h("dd", {}, row[1]))),
	);
}

/**
 * @param {string[]} columns One that ends in # holds numbers.
 * @param {{key: string, cells: Child[], current?: boolean}[]} rows
 */
export function table(columns, rows) {
	const kind = (/** @type {number} */ i) => (columns[i]?.endsWith("#") ? "number" : undefined);
	const head = columns.map((column, i) => h("th", { scope: "col", class: kind(i) }, column.replace("#", "")));
	const body = rows.map(({ key, cells, current }) =>
		h(
			"tr",
			{ "data-key": key, class: current ? "current" : undefined },
			cells.map((cell, i) => h("td", { class: kind(i) }, cell)),
		),
	);
	return h("div", { class: "scroll" }, h("table", {}, h("thead", {}, h("tr", {}, head)), h("tbody", {}, body)));
}

/**
 * An entry of the list at a view's side. It is a link if it has an address.
 * @param {{key: string, href?: string, current?: boolean, title: Child, mark?: Child, detail: Child}} entry
 */
export function entry({ key, href, current, title, mark, detail }) {
	const content = [
		h("span", { class: "title" }, title),
		h("span", { class: "mark" }, mark),
		h("span", { class: "detail" }, detail),
	];
	return h(
		"li",
		{ "data-key": key },
		href ? h("a", { href, "aria-current": current || undefined }, content) : h("div", {}, content),
	);
}

/**
 * Has the arrow keys move among a list's links.
 * @param {Child} entries
 */
export function list(entries) {
	/** @param {Event} event */
	function onkeydown(event) {
		if (!(event instanceof KeyboardEvent && event.currentTarget instanceof Element)) return;
		if (event.key !== "ArrowDown" && event.key !== "ArrowUp") return;
		const links = [...event.currentTarget.querySelectorAll("a")];
		links[links.findIndex((link) => link.matches(":focus")) + (event.key === "ArrowDown" ? 1 : -1)]?.focus();
		event.preventDefault();
	}
	return h("ul", { class: "list", onkeydown }, entries);
}

/**
 * @param {string} label
 * @param {Attributes} [attributes]
 */
export function textField(label, attributes) {
	return h("input", {
		"aria-label": label,
		placeholder: label,
		autocomplete: "off",
		autocapitalize: "off",
		spellcheck: "false",
		...attributes,
	});
}

/**
 * @param {() => void} submit
 * @param {Child[]} children
 */
export function form(submit, ...children) {
	/** @param {Event} event */
	function onsubmit(event) {
		event.preventDefault();
		submit();
	}
	return h("form", { onsubmit }, ...children);
}

/**
 * Brings into view what a narrow screen shows below the list.
 * @param {Element} element
 */
export function reveal(element) {
	if (matchMedia("(width < 900px)").matches) element.scrollIntoView({ block: "start" });
}

export const toasts = h("div", { class: "toasts", role: "status" });

/**
 * @param {Tone} tone
 * @param {string} text
 */
export function toast(tone, text) {
	const element = note(tone, text);
	toasts.replaceChildren(element);
	setTimeout(() => element.remove(), tone === "bad" ? 10000 : 4000);
}

/**
 * @param {string} question
 * @param {string} consequence
 * @param {string} action
 * @returns {Promise<boolean>}
 */
export function confirmed(question, consequence, action) {
	return new Promise((resolve) => {
		const dialog = h("dialog", { class: "card", "aria-label": question }, h("h2", {}, question), h("p", {}, consequence));
		const cancel = button("Cancel", () => dialog.close());
		dialog.append(
			h(
				"div",
				{ class: "actions" },
				cancel,
				button(action, () => dialog.close("yes"), { class: "danger" }),
			),
		);
		dialog.addEventListener("close", () => {
			dialog.remove();
			resolve(dialog.returnValue === "yes");
		});
		document.body.append(dialog);
		dialog.showModal();
	});
}
