// The frame around the views: the login, the bar, the theme and the address.
import { call, connection, Problem, repeat, setLogin, stored } from "./api.js";
import { address, h, show } from "./dom.js";
import { logIn } from "./login.js";
import { meshView } from "./mesh/view.js";
import { badge, button, icon, note, pending, toasts } from "./parts.js";
import { queriesView } from "./queries/view.js";
import { subjectsView } from "./subjects.js";
import { subscriptionsView } from "./subscriptions.js";
import { tracesView } from "./traces.js";

/** @type {{name: import("./parts.js").Icon, title: string, mount: View}[]} */
const views = [
	{ name: "mesh", title: "Mesh", mount: meshView },
	{ name: "subjects", title: "Subjects", mount: subjectsView },
	{ name: "subscriptions", title: "Subscriptions", mount: subscriptionsView },
	{ name: "traces", title: "Traces", mount: tracesView },
	{ name: "queries", title: "Queries", mount: queriesView },
];

const themeKey = "weir-theme";

/** Goes to the other theme. Where that is the system's, it follows the system again. */
function switchTheme() {
	const root = document.documentElement.dataset;
	const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
	const other = (root.theme || system) === "dark" ? "light" : "dark";
	root.theme = other === system ? "" : other;
	stored(() => localStorage.setItem(themeKey, root.theme ?? ""));
}

/** @returns {Promise<Session>} */
function openSession() {
	show(document.body, h("main", { class: "centred" }, pending(undefined, "Connecting…")));
	const trying = new AbortController();
	return new Promise((resolve) => {
		const done = (/** @type {Session | Promise<Session>} */ session) => {
			trying.abort();
			resolve(session);
		};
		repeat(
			trying.signal,
			2000,
			async (signal) => done(/** @type {Session} */ (await call("console/api/session", { signal }))),
			(error) => {
				if (error instanceof Problem && error.status === 401) done(logIn(document.body));
				else show(document.body, h("main", { class: "centred" }, pending(error, "")));
			},
		);
	});
}

function logOut() {
	setLogin(null);
	location.reload();
}

/** @param {Session} session */
function run(session) {
	const [tabs, health, banner] = [h("nav", { "aria-label": "Views" }), h("span"), h("div", { class: "banner", role: "alert" })];
	const main = h("main", { tabindex: -1 });
	const bar = h(
		"header",
		{ class: "bar" },
		h(
			"a",
			{ class: "brand", href: address("mesh") },
			h("img", { src: "console/icon.svg", alt: "", width: 26, height: 26 }),
			"weir",
		),
		h("span", { class: "here", title: "The node that serves this page" }, session.node),
		tabs,
		health,
		session.user && button(`Log out ${session.user}`, logOut, { class: "quiet user" }),
		h(
			"button",
			{ class: "quiet square", onclick: switchTheme, "aria-label": "Switch between light and dark", title: "Light or dark" },
			icon("theme"),
		),
	);
	document.body.replaceChildren(
		button("Skip to the content", () => main.focus(), { class: "skip" }),
		bar,
		banner,
		main,
		toasts,
	);

	/** @param {boolean} online */
	function showHealth(online) {
		show(health, online ? badge("good", "live") : badge("bad", "offline"));
		show(
			banner,
			!online && note("bad", `Node ${session.node} does not answer, so what you see is out of date. The console keeps trying.`),
		);
		main.classList.toggle("stale", !online);
	}
	showHealth(true);
	connection.addEventListener("online", () => showHealth(true));
	connection.addEventListener("offline", () => showHealth(false));
	connection.addEventListener("unauthorized", logOut);

	/** @type {{name: string, life: AbortController, update: ReturnType<View>} | undefined} */
	let mounted;
	function follow() {
		const [, name, query] = /^#\/(\w+)\??(.*)$/s.exec(location.hash) ?? [];
		const view = views.find((v) => v.name === name) ?? views[0];
		if (!view) return;
		if (mounted?.name !== view.name) {
			mounted?.life.abort();
			const [life, root] = [new AbortController(), h("div", { class: `view ${view.name}` })];
			main.replaceChildren(h("h1", { class: "unseen" }, view.title), root);
			mounted = { name: view.name, life, update: view.mount(root, life.signal, session) };
			document.title = `${view.title} · ${session.node} · weir`;
			scrollTo(0, 0);
			show(
				tabs,
				views.map((v) =>
					h("a", { href: address(v.name), "aria-current": v === view ? "page" : undefined }, icon(v.name), v.title),
				),
			);
		}
		mounted.update(new URLSearchParams(query));
	}
	addEventListener("hashchange", follow);
	follow();
}

document.documentElement.dataset.theme = stored(() => localStorage.getItem(themeKey)) ?? "";
run(await openSession());
