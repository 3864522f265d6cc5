// A plain text area, which lies over a coloured copy of its text.
import { h, show } from "../dom.js";

/** Splits a line into comments, quoted text and keys, and what lies between. */
const tokens = /((?<=^|\s)#.*|"(?:[^"\\]|\\.)*"|'[^']*'|(?<![\w.-])[\w.-]{1,64}(?=:(?:\s|$)))/;
const maxColoured = 2000;

/** @param {string} line */
function coloured(line) {
	if (line.length > maxColoured) return line;
	return line.split(tokens).map((part, i) => {
		if (i % 2 === 0) return part;
		return h("span", { class: part.startsWith("#") ? "comment" : /^["']/.test(part) ? "quoted" : "key" }, part);
	});
}

export class Editor {
	#lines = h("div", { class: "lines", "aria-hidden": true });
	#area;
	#faultLine = 0;

	/**
	 * @param {() => void} changed
	 * @param {() => void} submit
	 */
	constructor(changed, submit) {
		this.#area = h("textarea", {
			"aria-label": "The query, in YAML or JSON",
			"aria-describedby": "verdict",
			spellcheck: "false",
			autocapitalize: "off",
			wrap: "off",
		});
		this.#area.addEventListener("input", () => {
			this.#draw();
			changed();
		});
		this.#area.addEventListener("keydown", (event) => {
			if (event.key !== "Enter" || event.isComposing) return;
			const indent = /^ */.exec(this.text.slice(0, this.#area.selectionStart).split("\n").at(-1) ?? "")?.[0];
			if (event.ctrlKey || event.metaKey) submit();
			else if (!indent || !document.execCommand("insertText", false, `\n${indent}`)) return; // nothing newer keeps the undo history
			event.preventDefault();
		});
		this.element = h("div", { class: "editor" }, h("div", {}, this.#lines, this.#area));
	}

	get text() {
		return this.#area.value;
	}

	set text(text) {
		this.#area.value = text;
		this.blame(0);
	}

	/** @param {number} line 0 for none. */
	blame(line) {
		this.#faultLine = line;
		this.#area.setAttribute("aria-invalid", String(line > 0));
		this.#draw();
	}

	/** @param {number} line */
	goTo(line) {
		const end = this.text.split("\n", line).join("\n").length;
		this.#area.focus();
		this.#area.setSelectionRange(end, end);
	}

	#draw() {
		show(
			this.#lines,
			this.text
				.split("\n")
				.map((line, i) => h("div", { class: i + 1 === this.#faultLine ? "fault" : undefined }, coloured(line))),
		);
	}
}
