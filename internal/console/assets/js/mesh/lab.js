// The controls of an emulated mesh.
import { call, messageOf } from "../api.js";
import { address, h } from "../dom.js";
import { rate } from "../format.js";
import { badge, button, choice, meter, sentence, toast } from "../parts.js";
import { idOf } from "./links.js";

const throttles = [1e6, 256e3, 64e3];

export class Controls {
	#lab;
	#changed;

	/**
	 * @param {Lab} lab
	 * @param {() => void} changed
	 */
	constructor(lab, changed) {
		this.#lab = lab;
		this.#changed = changed;
	}

	/**
	 * @param {string} what
	 * @param {object} json
	 */
	#set(what, json) {
		call(`console/api/lab/${what}`, { method: "PUT", json }).then(this.#changed, (error) =>
			toast("bad", sentence(messageOf(error))),
		);
	}

	/** @param {MapLink} link */
	#emulated(link) {
		return this.#lab.links.find((emulated) => idOf(emulated) === idOf(link));
	}

	/** @param {MapLink} link */
	cutButton(link) {
		const emulated = this.#emulated(link);
		if (!emulated) return undefined;
		const { a, b, bps, cut } = emulated;
		const action = cut ? "Repair" : "Cut";
		return button(action, () => this.#set("link", { a, b, bps, cut: !cut }), {
			class: cut ? "small primary" : "small",
			"aria-label": `${action} the link between ${a} and ${b}`,
		});
	}

	/** @param {MapLink} link */
	linkSection(link) {
		const emulated = this.#emulated(link);
		if (!emulated) return undefined;
		const { a, b, bps, cut, normal_bps: normal } = emulated;
		/** @type {[number, string][]} */
		const rates = throttles.filter((r) => normal === 0 || r < normal).map((r) => [r, rate(r).replace("bit/s", "")]);
		return h(
			"section",
			{ "data-key": "controls" },
			h("h3", {}, "Emulation"),
			h(
				"div",
				{ class: "row" },
				choice("Rate in bits a second", [[normal, "Normal"], ...rates], bps, (chosen) =>
					this.#set("link", { a, b, cut, bps: chosen }),
				),
				this.cutButton(link),
			),
			h(
				"p",
				{ class: "muted" },
				cut ? "It is cut." : bps ? `It carries ${rate(bps)}.` : "It has no limit.",
				" The nodes are not told, and must find out.",
			),
		);
	}

	/** @param {boolean} queried Whether any query runs. */
	strip(queried) {
		const { node, state, fill } = this.#lab.tank;
		const leaking = state === "leaking";
		const unanswered = leaking && fill < 0.1;
		const example = h("a", { href: address("queries", { example: "leak" }) }, "Submit the leak query");
		/** @type {import("../dom.js").Child} */
		let hint = "These links are emulated. Choose one to throttle or cut it.";
		if (unanswered)
			hint = queried ? "No command yet. The leak query sends one in 30 s at most." : ["Nothing closes the valve. ", example];
		return h(
			"footer",
			{ class: "strip", "data-key": "strip" },
			h("span", { class: "muted grow" }, hint),
			h(
				"span",
				{ class: "row tank" },
				h("a", { href: address("subjects", { subject: "plant.tank1.*" }), title: `Its level gauge is at ${node}` }, "Tank 1"),
				meter(fill, leaking ? "bad" : "info"),
				h(
					"span",
					{ role: "status" },
					leaking ? badge("bad", "leaking") : badge("good", state === "closed" ? "valve closed" : "sound"),
				),
				button(leaking ? "Stop the leak" : "Start a leak", () => this.#set("tank", { leaking: !leaking }), { class: "small" }),
			),
		);
	}
}
