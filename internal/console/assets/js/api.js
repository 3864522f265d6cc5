// Requests to the node. Those that repeat or stay open run only while the page can be seen.

const loginKey = "weir-login";

/** Tells of "unauthorized", "offline" and "online". */
export const connection = new EventTarget();

/** A refusal by the node, or with the status 0 no answer. */
export class Problem extends Error {
	/**
	 * @param {number} status
	 * @param {string} detail
	 */
	constructor(status, detail) {
		super(detail);
		this.status = status;
	}
}

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));

/** @type {string | null} */
let authorization = stored(() => sessionStorage.getItem(loginKey));

/**
 * Does without storage where the browser denies it.
 * @template T
 * @param {() => T} use
 */
export function stored(use) {
	try {
		return use();
	} catch {
		return null;
	}
}

/** @param {string | null} header */
export function setLogin(header) {
	authorization = header;
	stored(() => (header ? sessionStorage.setItem(loginKey, header) : sessionStorage.removeItem(loginKey)));
}

/** @typedef {{method?: string, json?: object, text?: string, signal?: AbortSignal}} Options */

/**
 * @param {string} path
 * @param {Options} options
 */
async function request(path, { method, json, text, signal }) {
	const body = json ? JSON.stringify(json) : text;
	const headers = new Headers({ "X-Requested-With": "console" });
	if (authorization) headers.set("Authorization", authorization);
	if (body !== undefined) headers.set("Content-Type", json ? "application/json" : "application/yaml");
	const response = await fetch(path, { method: method ?? (body === undefined ? "GET" : "POST"), headers, body, signal }).catch(
		() => {
			signal?.throwIfAborted();
			connection.dispatchEvent(new Event("offline"));
			throw new Problem(0, "The node does not answer. It may have stopped, or the network to it may be down.");
		},
	);
	connection.dispatchEvent(new Event("online"));
	if (response.ok) return response;
	if (response.status === 401) connection.dispatchEvent(new Event("unauthorized"));
	/** @type {{detail?: string}} */
	const problem = await response.json().catch(() => ({}));
	throw new Problem(response.status, problem.detail ?? `The node answered with the status ${response.status}.`);
}

/**
 * @template Reply
 * @param {string} path
 * @param {Options} [options]
 * @returns {Promise<Reply>}
 */
export async function call(path, options = {}) {
	return (await request(path, options)).json();
}

/**
 * Reads server-sent events until the node ends them. A comment counts as an event of the kind "comment".
 * @param {string} path
 * @param {AbortSignal} signal
 * @param {(kind: string, data: string) => void} take
 */
export async function listen(path, signal, take) {
	const reader = (await request(path, { signal })).body?.pipeThrough(new TextDecoderStream()).getReader();
	let rest = "";
	let kind = "";
	for (let chunk = await reader?.read(); chunk && !chunk.done; chunk = await reader?.read()) {
		const lines = (rest + chunk.value).split("\n");
		rest = lines.pop() ?? "";
		for (const line of lines) {
			if (line === "") kind = "";
			else if (line.startsWith(":")) take("comment", line.slice(1).trim());
			else if (line.startsWith("event: ")) kind = line.slice("event: ".length);
			else if (line.startsWith("data: ")) take(kind, line.slice("data: ".length));
		}
	}
}

/**
 * Runs a step again and again, with a pause between, until the signal ends. A hidden page runs none, and the
 * step in progress is aborted. Returns what begins a new step at once.
 * @param {AbortSignal} signal
 * @param {number} pauseMs
 * @param {(signal: AbortSignal) => Promise<void>} step
 * @param {(error: unknown) => void} fail
 */
export function repeat(signal, pauseMs, step, fail) {
	let round = new AbortController();
	let timer = 0;
	async function run() {
		round.abort();
		clearTimeout(timer);
		if (signal.aborted || document.hidden) return;
		round = new AbortController();
		const own = round.signal;
		await step(own).catch((error) => own.aborted || fail(error));
		if (!own.aborted) timer = setTimeout(run, pauseMs);
	}
	signal.addEventListener("abort", run);
	document.addEventListener("visibilitychange", run, { signal });
	queueMicrotask(run);
	return () => void run();
}

/**
 * The latest answer to a request that is repeated, or why there is none.
 * @template Value
 * @typedef {{value?: Value, error?: unknown, refresh: () => void}} Polled
 */

/**
 * @template Value
 * @param {AbortSignal} signal
 * @param {number} pauseMs
 * @param {(signal: AbortSignal) => Promise<Value | undefined>} ask
 * @param {() => void} changed
 * @returns {Polled<Value>}
 */
export function poll(signal, pauseMs, ask, changed) {
	/** @type {Polled<Value>} */
	const polled = {
		refresh: repeat(
			signal,
			pauseMs,
			async (step) => {
				const value = await ask(step);
				step.throwIfAborted();
				polled.value = value;
				polled.error = undefined;
				changed();
			},
			(error) => {
				polled.error = error;
				if (error instanceof Problem && error.status !== 0) polled.value = undefined;
				changed();
			},
		),
	};
	return polled;
}
