import { call, messageOf, Problem, setLogin } from "./api.js";
import { h, show } from "./dom.js";
import { choice, form, note, textField } from "./parts.js";

/**
 * Asks until the node accepts a login.
 * @param {HTMLElement} root
 * @returns {Promise<Session>}
 */
export function logIn(root) {
	const user = textField("User", { name: "user", autocomplete: "username", required: true });
	const password = textField("Password", {
		name: "password",
		type: "password",
		autocomplete: "current-password",
		required: true,
	});
	const token = textField("Token", { name: "token", type: "password", required: true });
	const [way, fields, fault] = [h("div"), h("div", { class: "fields" }), h("div", { role: "alert" })];
	let byToken = false;

	/** @param {boolean} wanted */
	function choose(wanted) {
		byToken = wanted;
		/** @type {[boolean, string][]} */
		const ways = [
			[false, "Password"],
			[true, "Token"],
		];
		show(way, choice("Log in by", ways, byToken, choose));
		fields.replaceChildren(...(byToken ? [token] : [user, password]));
		(byToken ? token : user).focus();
	}

	function header() {
		if (byToken) return `Bearer ${token.value.trim()}`;
		return `Basic ${btoa(String.fromCharCode(...new TextEncoder().encode(`${user.value}:${password.value}`)))}`;
	}

	return new Promise((resolve) => {
		async function submit() {
			setLogin(header());
			try {
				resolve(await call("console/api/session"));
			} catch (error) {
				setLogin(null);
				const refused = error instanceof Problem && error.status === 401;
				show(
					fault,
					note("bad", refused ? `The node knows no such ${byToken ? "token" : "user and password"}.` : messageOf(error)),
				);
			}
		}
		const login = form(
			submit,
			h("img", { src: "console/icon.svg", alt: "", width: 40, height: 40 }),
			h("h1", {}, "Log in to weir"),
			h("p", { class: "muted" }, "Use the same login as this node's other clients."),
			way,
			fields,
			fault,
			h("button", { class: "primary" }, "Log in"),
			!isSecureContext && note("warn", "This connection is not encrypted. Give the node a TLS certificate."),
		);
		login.className = "card login";
		root.replaceChildren(h("main", { class: "centred" }, login));
		choose(false);
	});
}
