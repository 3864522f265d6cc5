// Queries as text.

export const examples = {
	average: `# The mean level of each tank, every five seconds.
name: average
operators:
  level: {type: source, subject: "plant.{tank}.level"}
  mean:  {type: aggregate, in: level, fn: avg, window: 5s}
  out:   {type: sink, in: mean, subject: "plant.{tank}.average"}
`,
	leak: `# Closes a tank's valve when its level and its pressure are both low.
name: leak
operators:
  level:        {type: source, subject: "plant.{tank}.level"}
  pressure:     {type: source, subject: "plant.{tank}.pressure"}
  low-level:    {type: filter, in: level, where: value < 20}
  low-pressure: {type: filter, in: pressure, where: value < 1.5}
  both:         {type: join, in: [low-level, low-pressure], within: 2s}
  close:        {type: trigger, in: both, command: close-valve, every: 30s}
  out:          {type: sink, in: close, subject: "plant.{tank}.valve", with: level}
qos: {priority: 9, delivery: exactly-once, validity: 10s}
`,
	sawtooth: `# Needs no sensor. Watch test.sawtooth under Subjects.
name: sawtooth
operators:
  readings: {type: generate, every: 200ms, value: n % 25}
  out:      {type: sink, in: readings, subject: test.sawtooth}
`,
};

/**
 * Each key has been given a "_", or an object would put those that are numbers first.
 * @param {object} object
 * @returns {[string, unknown][]}
 */
const membersOf = (object) => Object.entries(object).map(([key, value]) => [key.slice(1), value]);

/**
 * Writes a value on one line, with quotes only where YAML could misread it.
 * @param {unknown} value
 * @returns {string}
 */
function inline(value) {
	if (Array.isArray(value)) return `[${value.map(inline).join(", ")}]`;
	if (typeof value === "object" && value !== null) {
		const members = membersOf(value).map(
			([key, member]) =>
				`${inline(key)}: ${inline(key === "in" && Array.isArray(member) && member.length === 1 ? member[0] : member)}`,
		);
		return `{${members.join(", ")}}`;
	}
	const plain = typeof value === "string" && /^\w([\w .<>=()%*/+-]*[\w)])?$/.test(value) && !/^(null|0\w)/i.test(value);
	return plain ? value : JSON.stringify(value);
}

/**
 * Lays out a running query, which its home keeps as one line of JSON, as YAML with a line for each operator.
 * @param {string} json
 */
export function toYAML(json) {
	/** @type {{_operators: object}} */
	const query = JSON.parse(json.replace(/"(?:[^"\\]|\\.)*":?/g, (all) => (all.endsWith(":") ? `"_${all.slice(1)}` : all)));
	const members = membersOf(query._operators);
	const width = Math.max(...members.map(([id]) => inline(id).length)) + 2;
	const operators = members.map(([id, operator]) => `  ${`${inline(id)}:`.padEnd(width)}${inline(operator)}\n`).join("");
	return membersOf(query)
		.map(([key, value]) => (key === "operators" ? `operators:\n${operators}` : `${key}: ${inline(value)}\n`))
		.join("");
}
