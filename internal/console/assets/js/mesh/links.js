// What the map, the table and the panel all say of links and nodes.
import { address } from "../dom.js";

/** A link for which events wait is full from this share of its capacity. */
const fullShare = 0.85;

/** @param {{a: string, b: string}} link */
export const idOf = ({ a, b }) => (a < b ? `${a} ${b}` : `${b} ${a}`);

/** @param {MapLink} link */
export const linkAddress = (link) => address("mesh", { link: idOf(link) });

/** @param {string} node */
export const nodeAddress = (node) => address("mesh", { node });

/**
 * @param {MapLink} link
 * @param {string} end
 */
export const otherEnd = (link, end) => (end === link.a ? link.b : link.a);

/** @param {LinkDirection} [direction] */
export function shareOf(direction) {
	return direction?.load && direction.capacity_bps ? Math.min(direction.load.bps / direction.capacity_bps, 1) : undefined;
}

/** @param {MapLink} link */
export const busier = (link) => link.directions.toSorted((a, b) => (b.load?.bps ?? -1) - (a.load?.bps ?? -1))[0];

/**
 * The events that wait in both directions, by priority, highest first.
 * @param {MapLink} link
 */
export function queuesOf(link) {
	/** @type {Map<number, number>} */
	const events = new Map();
	for (const q of link.directions.flatMap((d) => d.queues ?? []))
		events.set(q.priority, (events.get(q.priority) ?? 0) + q.events);
	return [...events].sort(([a], [b]) => b - a);
}

/**
 * @param {MapLink} link
 * @returns {[Tone, string]}
 */
export function linkState(link) {
	if (link.state === "suspect") return ["bad", "silent"];
	if (link.state === "down") return ["bad", "down"];
	if (link.state === "unknown") return ["plain", "out of reach"];
	/** @param {LinkDirection} d */
	const full = (d) => d.queues?.some((q) => q.oldest_ms > 100 || (shareOf(d) ?? 0) >= fullShare);
	return link.directions.some(full) ? ["warn", "full"] : ["good", "up"];
}

/**
 * @param {MapNode} node
 * @returns {[Tone, string]}
 */
export function nodeState({ state }) {
	if (state === "unreachable") return ["bad", "unreachable"];
	if (state === "silent") return ["warn", "not answering"];
	return state === "asked" ? ["plain", "asking"] : ["good", "up"];
}
