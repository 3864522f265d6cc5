// The vendored libraries, which are plain scripts.
declare const uPlot: typeof import("uplot");
declare const dagre: typeof import("@dagrejs/dagre");
declare const d3: typeof import("d3-force");

/** Fills an element until the signal ends, and returns what takes the address's parameters each time that they change. */
type View = (root: HTMLElement, signal: AbortSignal, session: Session) => (params: URLSearchParams) => void;

type Tone = "good" | "warn" | "bad" | "info" | "plain";

interface Point {
	x: number;
	y: number;
}

// The rest is the node's JSON, as far as the console reads it. The Go package internal/api describes it.

interface Session {
	node: string;
	user?: string;
	queries: boolean;
}

interface Status {
	uptime_s: number;
	problems?: string[];
	events: { taken: number; relayed: number; delivered: number; late: number };
	dropped: Record<string, number>;
}

interface MeshMap {
	nodes: MapNode[];
	links: MapLink[];
	partial?: boolean;
}

interface MapNode {
	name: string;
	state: "answering" | "asked" | "silent" | "unreachable";
	groups?: string[];
	path?: string[];
	delay_ms: number;
	age_ms?: number;
	operators: number;
	queries?: { name: string; operators: string[] }[];
	dropped: number;
}

interface MapLink {
	a: string;
	b: string;
	state: "up" | "suspect" | "down" | "unknown";
	delay_ms: number;
	cost?: number;
	directions: LinkDirection[];
}

interface LinkDirection {
	from: string;
	load?: { bps: number; events_per_s: number };
	capacity_bps?: number;
	queues?: LinkQueue[];
}

interface LinkQueue {
	priority: number;
	events: number;
	bytes: number;
	oldest_ms: number;
}

interface Lab {
	links: LabLink[];
	tank: { node: string; state: "sound" | "leaking" | "closed"; fill: number };
}

interface LabLink {
	a: string;
	b: string;
	cut: boolean;
	bps: number;
	normal_bps: number;
}

interface SubjectList {
	subjects: { subject: string; node: string; priority: number; events_per_s: number; quiet_s: number }[];
	partial?: boolean;
	missing?: string[];
}

interface CloudEvent {
	id: string;
	source: string;
	subject?: string;
	topic?: string;
	data?: unknown;
	data_base64?: string;
}

interface SubscriptionList {
	subscriptions: Subscription[];
	partial?: boolean;
}

interface Subscription {
	name?: string;
	node: string;
	subject: string;
	queue?: string;
	require?: Record<string, string>;
	durable?: boolean;
	state: "attached" | "away" | "unreachable";
}

interface Why {
	subject: string;
	require?: Record<string, string>;
	verdicts: Verdict[];
	omitted?: number;
	durable?: { backlog: number; held?: string; lost?: Record<string, number> };
}

interface Verdict {
	source: string;
	subject: string;
	node: string;
	state: "delivering" | "standby" | "rejected";
	rule: "gd" | "ps" | "app" | "net";
	cause?: string;
	reason: string;
	path: string[];
	delivered: number;
	late?: number;
}

interface Trace {
	events: TracedEvent[];
	unanswered?: string[];
}

interface TracedEvent {
	time: string;
	subject: string;
	source: string;
	id: string;
	priority: number;
	trace_id?: string;
	outcome: string;
	reason?: string;
	detail?: string;
	latency_ms: number;
	hops: { node: string; wait_ms: number; to?: string; transit_ms?: number }[] | null;
}

interface QueryList {
	queries: QuerySummary[];
	unreached?: string[];
	omitted?: number;
}

interface QuerySummary {
	name: string;
	state: string;
	home: string;
	instance_count: number;
	nodes?: string[];
}

interface QueryRun {
	operators: Record<string, PlacedOperator> | null;
	notes?: string[];
}

interface Query extends QuerySummary, QueryRun {
	instances?: (QueryRun & { values?: Record<string, string> })[];
	cost: { placed: number; at_sink: number };
	text?: string;
}

interface PlacedOperator {
	type: string;
	node: string;
	state: string;
	in: number;
	out: number;
	counts?: Record<string, number>;
	parts?: { node: string }[];
}

interface Check {
	fault?: { line?: number; message: string };
	queries?: QueryGraph[];
	changes?: string[];
	restart?: boolean;
}

interface QueryGraph {
	name: string;
	operators: { id: string; type: string; in?: string[]; params?: string[] }[];
}
