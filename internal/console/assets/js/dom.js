// Every element is made here. A string is only ever a text node or an attribute's value.

/** @typedef {Node | string | number | false | null | undefined} Leaf */
/** @typedef {Leaf | Leaf[] | Leaf[][]} Child */
/** @typedef {string | number | boolean | undefined | ((event: Event) => void) | Record<string, string>} Attribute */
/** @typedef {Record<string, Attribute>} Attributes */

/** @type {WeakMap<EventTarget, Map<string, (event: Event) => void>>} */
const handlers = new WeakMap();

/** @param {Event} event */
function dispatch(event) {
	if (event.currentTarget) handlers.get(event.currentTarget)?.get(event.type)?.(event);
}

/** @param {Child[]} children */
function nodesOf(children) {
	return children
		.flat(2)
		.filter((child) => child !== false && child != null && child !== "")
		.map((child) => (child instanceof Node ? child : document.createTextNode(String(child))));
}

/**
 * @template {HTMLElement | SVGElement} E
 * @param {E} element
 * @param {Attributes} attributes A function under onNAME handles that event, and an object holds CSS properties.
 * @param {Child[]} children
 */
function fill(element, attributes, children) {
	for (const [name, value] of Object.entries(attributes)) {
		if (typeof value === "function") {
			handlers.set(element, (handlers.get(element) ?? new Map()).set(name.slice(2), value));
			element.addEventListener(name.slice(2), dispatch);
		} else if (typeof value === "object") {
			for (const [property, setting] of Object.entries(value)) element.style.setProperty(property, setting);
		} else if (name.startsWith("aria-") ? value !== undefined : value !== undefined && value !== false) {
			element.setAttribute(name, value === true && !name.startsWith("aria-") ? "" : String(value));
		}
	}
	element.append(...nodesOf(children));
	return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} [attributes]
 * @param {Child[]} children
 */
export function h(tag, attributes = {}, ...children) {
	return fill(document.createElement(tag), attributes, children);
}

/**
 * @template {keyof SVGElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} [attributes]
 * @param {Child[]} children
 */
export function svg(tag, attributes = {}, ...children) {
	return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** @param {Node} node */
const keyOf = (node) => (node instanceof Element ? node.getAttribute("data-key") : null);

/**
 * Makes an element's content like the children, and keeps what it can, so that focus and scrolling survive.
 * A child with a data-key is matched by that. One that is there already is left as it is.
 * @param {Element} parent
 * @param {Child[]} children
 */
export function show(parent, ...children) {
	const old = [...parent.childNodes];
	const keyed = new Map(old.map((node) => [keyOf(node), node]));
	const unkeyed = old.filter((node) => keyOf(node) === null);
	const kept = nodesOf(children).map((fresh) => {
		const key = keyOf(fresh);
		const match = key === null ? unkeyed.shift() : keyed.get(key);
		keyed.delete(key);
		if (!match || match === fresh || match.nodeName !== fresh.nodeName) return fresh;
		update(match, fresh);
		return match;
	});
	const wanted = new Set(kept);
	for (const node of old) if (!wanted.has(node)) node.remove();
	for (const [i, node] of kept.entries()) {
		if (parent.childNodes[i] !== node) parent.insertBefore(node, parent.childNodes[i] ?? null);
	}
}

/**
 * @param {Node} node
 * @param {Node} fresh
 */
function update(node, fresh) {
	if (
		!(
			(node instanceof HTMLElement || node instanceof SVGElement) &&
			(fresh instanceof HTMLElement || fresh instanceof SVGElement)
		)
	) {
		if (node.nodeValue !== fresh.nodeValue) node.nodeValue = fresh.nodeValue;
		return;
	}
	for (const name of node.getAttributeNames()) if (!fresh.hasAttribute(name)) node.removeAttribute(name);
	for (const { name, value } of fresh.attributes) {
		if (node.getAttribute(name) === value) continue;
		if (name === "style")
			node.style.cssText = value; // the policy forbids setting it as an attribute
		else node.setAttribute(name, value);
	}
	const wanted = handlers.get(fresh) ?? new Map();
	handlers.set(node, wanted);
	for (const type of wanted.keys()) node.addEventListener(type, dispatch);
	show(node, [...fresh.childNodes]);
}

/**
 * The address of a view. Users' text can only be a parameter of it.
 * @param {string} view
 * @param {Record<string, string>} [params]
 */
export function address(view, params) {
	return params ? `#/${view}?${new URLSearchParams(params)}` : `#/${view}`;
}
