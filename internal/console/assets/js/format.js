const threeDigits = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const clock = new Intl.DateTimeFormat("en-GB", {
	hour: "2-digit",
	minute: "2-digit",
	second: "2-digit",
	fractionalSecondDigits: 3,
});

/**
 * @param {number} value
 * @param {number} step
 * @param {string[]} units
 */
function scaled(value, step, units) {
	let power = 0;
	while (power + 1 < units.length && value / step ** power >= 999.5) power++;
	return `${threeDigits.format(value / step ** power)} ${units[power]}`;
}

/** @param {number} bitsPerSecond */
export const rate = (bitsPerSecond) => scaled(bitsPerSecond, 1000, ["bit/s", "kbit/s", "Mbit/s", "Gbit/s"]);

/** @param {number} bytes */
export const size = (bytes) => scaled(bytes, 1024, ["B", "KiB", "MiB", "GiB"]);

/** @param {number} value */
export const count = (value) => whole.format(value);

/**
 * @param {number} value
 * @param {string} noun
 */
export const counted = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;

/** @param {number} perSecond */
export function frequency(perSecond) {
	if (perSecond > 0 && perSecond < 0.95) return `every ${duration(1000 / perSecond)}`;
	return `${perSecond < 9.95 ? Number(perSecond.toFixed(1)) : count(perSecond)}/s`;
}

/** @param {number} ms */
export function duration(ms) {
	if (ms < 9.95) return `${Number(ms.toFixed(ms < 1 ? 2 : 1))} ms`;
	if (ms < 999.5) return `${Math.round(ms)} ms`;
	if (ms < 100e3) return `${threeDigits.format(ms / 1e3)} s`;
	if (ms < 6000e3) return `${Math.round(ms / 60e3)} min`;
	return ms < 48 * 3600e3 ? `${Math.round(ms / 3600e3)} h` : `${Math.round(ms / 86400e3)} days`;
}

/** @param {Date} date */
export const timeOfDay = (date) => clock.format(date);

/**
 * @param {string} text
 * @param {number} most
 */
export const clip = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);

/** @param {string[]} names */
export const some = (names) =>
	names.length > 5 ? `${names.slice(0, 4).join(", ")} and ${names.length - 4} more` : names.join(", ");

/**
 * Words the counts that are not zero.
 * @param {Record<string, number>} [counts]
 */
export function reasons(counts = {}) {
	return Object.entries(counts)
		.filter(([, n]) => n > 0)
		.map(([reason, n]) => `${count(n)} ${reason.replaceAll("_", " ")}`)
		.join(", ");
}
