"use strict";
// Every name, reason and message comes from outside, and enters the page only as a text node.

const POLL_MS = 1000;
const PATIENCE_MS = 5000;
const HISTORY = 60; // samples in a sparkline
const RECENT = 10; // samples behind an actual share or a hit ratio, and behind "failing"
const FIRST_ROWS = 25;
const MORE_ROWS = 250;
const PRIORITIES = ["low", "normal", "high"];
const STATE_TONES = {up: "good", down: "bad", checking: "warn", draining: "warn", disabled: "warn"};

let stats = null;
let model = null;
let seenAt = null;
let isLost = false;
let tracks = new Map();
const rowsShown = new Map();

// ---- From counters to histories. An unknown number is NaN.

const sum = (items, valueOf) => items.reduce((total, item) => total + valueOf(item), 0);
const latest = series => series.at(-1) ?? NaN;
const recent = series => sum(series.slice(-RECENT), value => value || 0);
const growth = (now, before) => (now >= before ? now - before : NaN);

const COUNTERS = {
  traffic: it => it.picks ?? it.admitted ?? (it.requests || (it.accepted ?? 0)),
  errors: it => it.responses_by_class?.["5xx"] ?? 0,
  failures: it => it.failures ?? 0,
  rejected: it => it.rejected ?? 0,
  bytes: it => (it.bytes_in ?? 0) + (it.bytes_out ?? 0),
  hits: it => sum(["hit", "stale", "collapsed"], result => it.requests_by_result?.[result] ?? 0),
  evicted: it => it.evicted ?? 0,
  shed: it => it.shed ?? 0,
};

/** A quantile for the interval between two cumulative histograms, interpolated within a
 * bucket. */
function quantile(fraction, now, before) {
  const countUpTo = bound => growth(now[bound], before[bound]);
  const rank = fraction * countUpTo("+Inf");
  if (!(rank > 0)) return NaN;
  let [lower, below] = [0, 0];
  for (const bound of Object.keys(now).filter(isFinite).sort((a, b) => a - b)) {
    const count = countUpTo(bound);
    if (count >= rank) return lower + (bound - lower) * (rank - below) / (count - below);
    [lower, below] = [Number(bound), count];
  }
  return lower;
}

function record(series, value) {
  if (series.push(value) > HISTORY) series.shift();
}

/** The history of one listener, backend, cache, limit or application, or of a pool's priority. */
class Track {
  constructor(name) {
    this.name = name;
    for (const series of [...Object.keys(COUNTERS), "p99", "active"]) this[series] = [];
  }

  advance(now, seconds) {
    const before = this.now;
    this.now = now;
    record(this.active, now.active);
    if (!before) return;
    for (const [series, read] of Object.entries(COUNTERS))
      record(this[series], growth(read(now), read(before)) / seconds);
    const [buckets, earlier] = [now, before].map(it => it.latency_seconds?.buckets ?? {});
    record(this.p99, seconds ? quantile(0.99, buckets, earlier) : NaN);
  }

  get isFailing() {
    return this.now.failure_streak > 0 || recent(this.failures) + recent(this.errors) > 0;
  }

  get isLimited() {
    return this.now.state === "up" && this.now.concurrency_limit > 0;
  }

  get urgency() {
    if (this.now.state === "down") return 3;
    if (this.isFailing || this.now.stalled) return 2;
    return this.now.state !== "up" || this.now.override || this.isLimited ? 1 : 0;
  }
}

/** The sum of all listeners' histories. */
function combined(listeners) {
  const total = read => sum(listeners, read);
  const bounds = Object.keys(listeners[0]?.latency_seconds.buckets ?? {});
  const buckets = bounds.map(bound => [bound, total(it => it.latency_seconds.buckets[bound])]);
  return {
    requests: total(COUNTERS.traffic),
    active: total(it => it.active),
    rejected: total(COUNTERS.rejected),
    responses_by_class: {"5xx": total(COUNTERS.errors)},
    latency_seconds: {buckets: Object.fromEntries(buckets)},
  };
}

const prioritiesOf = pool => Object.fromEntries(PRIORITIES.map(name =>
  [name, {shed: pool.shed_by_priority?.[name], queued: pool.queued_by_priority?.[name]}]));

function absorb(next) {
  // Rates break at an outage, and at a new process, which has its own clock.
  const isContinuous = !isLost && next.pid === stats?.pid;
  const seconds = (isContinuous && growth(next.uptime_seconds, stats.uptime_seconds)) || NaN;
  const earlier = tracks;
  tracks = new Map();
  const follow = (scope, subjects) => Object.entries(subjects).map(([name, now]) => {
    const key = `${scope}\n${name}`;
    const track = earlier.get(key) ?? new Track(name);
    tracks.set(key, track);
    track.advance(now, seconds);
    return track;
  });
  model = {
    total: follow("total", {all: combined(Object.values(next.listeners))})[0],
    listeners: follow("listener", next.listeners),
    caches: follow("cache", next.caches),
    limits: follow("limit", next.limits),
    applications: follow("application", next.applications),
    pools: Object.entries(next.pools).map(([name, pool]) => ({
      ...pool, name,
      backends: follow(`pool ${name}`, pool.backends),
      priorities: follow(`priorities ${name}`, prioritiesOf(pool)),
    })),
  };
  stats = next;
  seenAt = new Date();
}

// ---- Numbers as people read them

const known = format => value => (Number.isFinite(value) ? format(value) : "–");
const digits = value => String(Number(value.toPrecision(3)));
const compact = new Intl.NumberFormat("en", {notation: "compact", maximumSignificantDigits: 3});
const amount = known(value => compact.format(value));
const percent = known(value => `${(100 * value).toFixed(value > 0 && value < 0.01 ? 2 : 1)}%`);
const latency = known(value => (value < 1 ? `${digits(1000 * value)} ms` : `${digits(value)} s`));
const plural = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

function age(seconds) {
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "m"]].find(([each]) => seconds >= 2 * each)
    ?? [1, "s"];
  return Math.floor(seconds / size) + unit;
}

// ---- Elements

const byId = id => document.getElementById(id);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.flat().filter(Boolean));
  return node;
}

const html = (tag, attributes, ...children) =>
  fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const badge = (tone, text) => html("span", {class: `badge ${tone}`}, text);
const faint = text => html("span", {class: "faint"}, text);

/** Changes only what differs, so that a selection, the focus and scrolling outlive an update. */
function update(parent, ...children) {
  const wanted = html("div", {}, ...children);
  const nodes = [...wanted.childNodes];
  while (parent.childNodes.length > nodes.length) parent.lastChild.remove();
  nodes.forEach((node, index) => {
    const old = parent.childNodes[index];
    if (!old) parent.append(node);
    else if (old.isEqualNode(node)) return;
    else if (node.nodeType === Node.ELEMENT_NODE && old.cloneNode().isEqualNode(node.cloneNode()))
      update(old, [...node.childNodes]);
    else old.replaceWith(node);
  });
}

/** Draws a series from zero to its own peak, with gaps where its value is unknown. */
function sparkline(series) {
  const peak = Math.max(...series.filter(Number.isFinite), 1e-9);
  const step = 100 / Math.max(series.length - 1, RECENT);
  const runs = [[]];
  series.forEach((value, index) => {
    const x = 100 - (series.length - 1 - index) * step;
    if (Number.isFinite(value)) runs.at(-1).push([x, 19 - 17 * value / peak].map(digits));
    else runs.push([]);
  });
  const path = draw => runs.filter(run => run.length > 1).map(draw).join("");
  return svg("svg", {viewBox: "0 0 100 20", preserveAspectRatio: "none", "aria-hidden": true},
    svg("path", {class: "area", d: path(run => `M${run.join(" ")}V20H${run[0][0]}Z`)}),
    svg("path", {class: "line", d: path(run => `M${run.join(" ")}`)}));
}

const trend = (series, format = amount) => [format(latest(series)), sparkline(series)];
const alarming = value => html("span", {class: value > 0 ? "bad" : ""}, amount(value));

/** A column is [heading, the content for a row, a class]. */
function table(columns, rows) {
  const headings = columns.map(([heading, , kind = ""]) => html("th", {class: kind}, heading));
  const cells = row => columns.map(([heading, content, kind = ""]) =>
    html("td", {class: kind, "data-heading": heading}, content(row)));
  return html("table", {},
    html("thead", {}, html("tr", {}, headings)),
    html("tbody", {}, rows.map(row => html("tr", {}, cells(row)))));
}

// ---- Pools

function stateCell({now, isFailing, isLimited}) {
  const lastFailure = now.last_failure && !now.reason.includes(now.last_failure) &&
    `last failure ${age(now.last_failure_seconds)} ago: ${now.last_failure}`;
  const remarks = [`for ${age(now.state_seconds)}`, now.reason, lastFailure];
  return [
    badge(STATE_TONES[now.state], now.state),
    isFailing && now.state === "up" && badge("bad", "failing"),
    now.stalled && badge("bad", "stalled"),
    isLimited && !now.stalled && badge("warn", "limited"),
    now.override && badge("warn", `override: ${now.override}`),
    now.backup && badge("faint", "backup"),
    now.state === "up" && now.strength < 1 && badge("faint", `${percent(now.strength)} strength`),
    now.state === "up" && !now.in_subset && !now.backup && badge("faint", "outside the subset"),
    html("small", {}, remarks.filter(Boolean).join(" · ")),
  ];
}

function shareCell(actual, intended, scale) {
  const along = share => `${digits(100 * (share / scale || 0))}%`;
  return [
    percent(actual), faint(` / ${percent(intended)}`),
    html("div", {class: "meter"},
      html("div", {class: "actual", style: `width: ${along(actual)}`}),
      intended > 0 && html("div", {class: "intended", style: `left: ${along(intended)}`})),
  ];
}

function activeCell({now: {active, abandoned_active: abandoned}}) {
  return [amount(active), abandoned > 0 && html("small", {}, `+${amount(abandoned)} abandoned`)];
}

function backendColumns({backends}) {
  const traffic = sum(backends, it => recent(it.traffic));
  const shareOf = it => recent(it.traffic) / traffic;
  const scale = backends.reduce(
    (most, it) => Math.max(most, shareOf(it) || 0, it.now.intended_share ?? 0), 0);
  const details = ({name, now}) =>
    [now.address !== name && now.address, `weight ${now.weight}`].filter(Boolean).join(" · ");
  return [
    ["Backend", it => [it.name, html("small", {}, details(it))]],
    ["State", stateCell, "state"],
    ["Share / intended", it => shareCell(shareOf(it), it.now.intended_share, scale), "share"],
    ["Picks/s", it => trend(it.traffic), "trend"],
    ["Latency p99", it => trend(it.p99, latency), "trend"],
    ["Active", activeCell, "active"],
    ["Load", it => amount(it.now.load)],
    ["Fails/s", it => alarming(latest(it.failures))],
    ["5xx/s", it => alarming(latest(it.errors))],
  ];
}

function matchingBackends(pool) {
  const words = byId("filter").value.toLowerCase().split(/\s+/).filter(Boolean);
  const onlyTrouble = byId("only-trouble").checked;
  const matches = ({name, now}) => {
    const text = [pool.name, name, now.address, now.state, now.reason, now.override].join(" ");
    return words.every(word => text.toLowerCase().includes(word));
  };
  return pool.backends.filter(it => (!onlyTrouble || it.urgency > 0 || pool.shedding) && matches(it))
    .sort((a, b) => b.urgency - a.urgency);
}

const countIn = (state, backends) => sum(backends, it => it.now.state === state);
const isOut = pool => pool.balance !== null && countIn("up", pool.backends) === 0;

function urgencyOf(pool) {
  if (isOut(pool)) return 5;
  return pool.shedding ? 4 : pool.backends.reduce((most, it) => Math.max(most, it.urgency), 0);
}

function poolSection(pool) {
  const backends = matchingBackends(pool);
  if (backends.length === 0) return null;
  const shown = backends.slice(0, rowsShown.get(pool.name) ?? FIRST_ROWS);
  const counts = Object.entries(STATE_TONES).map(([state, tone]) => {
    const count = countIn(state, pool.backends);
    return count > 0 && badge(tone, `${count} ${state}`);
  });
  return html("section", {},
    html("h2", {}, pool.name, faint(pool.balance ?? "removed"), counts,
      pool.shedding && badge("bad", "overloaded"),
      pool.queued > 0 && badge("warn", `${pool.queued} queued`)),
    table(backendColumns(pool), shown),
    shown.length < backends.length && html("button", {"data-pool": pool.name},
      `Show more (${backends.length - shown.length} hidden)`));
}

function renderPools() {
  if (!model) return;
  const pools = model.pools.map(pool => [urgencyOf(pool), pool]).sort(([a], [b]) => b - a);
  update(byId("pools"), pools.map(([, pool]) => poolSection(pool)));
  byId("no-match").hidden = byId("pools").hasChildNodes() || pools.length === 0;
}

// ---- The rest of the page

const LISTENER_COLUMNS = [
  ["Listener", it => it.name],
  ["Traffic/s", it => trend(it.traffic), "trend"],
  ["Latency p99", it => trend(it.p99, latency), "trend"],
  ["Open", it => amount(it.now.active)],
  ["Bytes/s", it => amount(latest(it.bytes)).replace("B", "G")],
  ["Rejected/s", it => alarming(latest(it.rejected))],
  ["5xx/s", it => alarming(latest(it.errors))],
];
const CACHE_COLUMNS = [
  ["Cache", it => it.name],
  ["Requests/s", it => trend(it.traffic), "trend"],
  ["Hit ratio", it => percent(recent(it.hits) / recent(it.traffic))],
  ["Objects", it => amount(it.now.objects)],
  ["Full", it => percent(it.now.bytes / it.now.size)],
  ["Evicted/s", it => amount(latest(it.evicted))],
  ["On disk", it => it.now.disk_size ? amount(it.now.disk_objects) : ""],
  ["Disk full", it => it.now.disk_size ? percent(it.now.disk_bytes / it.now.disk_size) : ""],
  ["Disk failures", it => alarming(it.now.disk_failures)],
];
const LIMIT_COLUMNS = [
  ["Limit", it => it.name],
  ["Admitted/s", it => trend(it.traffic), "trend"],
  ["Rejected/s", it => trend(it.rejected), "trend"],
  ["Rejected in all", it => amount(it.now.rejected)],
  ["Dry-run rejections", it => amount(it.now.dry_run_rejected)],
  ["Waiting", it => amount(it.now.waiting)],
  ["Keys", it => amount(it.now.keys)],
];
const APPLICATION_COLUMNS = [
  ["Application", it => it.name],
  ["Requests/s", it => trend(it.traffic), "trend"],
  ["Rejected/s", it => trend(it.rejected), "trend"],
  ["5xx/s", it => alarming(latest(it.errors))],
];
const NAME_COLUMNS = [
  ["Name", ([name]) => name],
  ["Last lookup", ([, it]) => (it.error ? badge("bad", "failed") : badge("good", "ok")), "state"],
  ["Records in use", ([, it]) => amount(it.records)],
];

function renderTable(id, title, columns, rows) {
  update(byId(id), rows.length > 0 && [html("h2", {}, title), table(columns, rows)]);
}

function overloadNotice(pool) {
  const figure = ({name, shed, now}) => html("div", {class: latest(shed) > 0 ? "bad" : "calm"},
    html("small", {}, `${name} priority · ${amount(now.queued)} queued`),
    html("b", {}, `${amount(latest(shed))} shed/s`), sparkline(shed));
  return html("div", {class: "notice bad overload"},
    `Pool ${pool.name} is overloaded, and has been shedding for ${age(pool.shedding_seconds)}`,
    html("p", {}, pool.shedding_reason),
    html("div", {class: "priorities"}, pool.priorities.map(figure)));
}

const overloadedPools = () => model.pools.filter(pool => pool.shedding);

/** Each problem is [tone, headline, detail]. */
function problems() {
  const lookups = Object.entries(stats.dns).filter(([, it]) => it.error).map(([name, it]) =>
    `${name}: ${it.error} (${it.records ? "keeping the last good answer" : "no answer yet"})`);
  const {error, needs_restart: needsRestart} = stats.reload;
  return [
    ...model.pools.filter(isOut).map(pool => ["bad", `Pool ${pool.name} has no backend up`]),
    error && ["bad", "The last reload was refused; the earlier file is still in force", error],
    needsRestart && ["warn", "Some settings are not in force yet", needsRestart],
    lookups.length > 0 && ["warn", "DNS lookups are failing", lookups.join("\n")],
    stats.redis?.up === false && ["warn", "Redis is down; shared limits follow on_redis_failure"],
  ].filter(Boolean);
}

function verdict() {
  const backends = model.pools.flatMap(pool => pool.backends);
  const down = countIn("down", backends);
  const failing = sum(backends, it => it.isFailing);
  const stalled = sum(backends, it => it.now.stalled === true);
  const overloaded = overloadedPools().length;
  if (!stats.ready) return ["warn", "not ready"];
  if (overloaded > 0) return ["bad", `${plural(overloaded, "pool")} overloaded`];
  if (down > 0) return ["bad", `${plural(down, "backend")} down`];
  if (stalled > 0) return ["bad", `${plural(stalled, "backend")} stalled`];
  if (failing > 0) return ["bad", `${plural(failing, "backend")} failing`];
  return problems().length > 0 ? ["warn", "needs attention"] : ["good", "healthy"];
}

function renderVerdict(tone, text) {
  byId("verdict").className = `badge ${tone}`;
  update(byId("verdict"), text);
  document.title = `${text} · evenkeel`;
}

function tile(title, series, format, isBad) {
  return html("div", {class: isBad && latest(series) > 0 ? "tile bad" : "tile"},
    html("small", {}, title), html("b", {}, format(latest(series))), sparkline(series));
}

function eventItem({time, level, message}) {
  const when = new Date(time);
  const isToday = when.toDateString() === seenAt.toDateString();
  return html("li", {class: {warning: "warn", error: "bad"}[level] ?? ""},
    html("time", {class: "faint", datetime: time},
      isToday ? when.toLocaleTimeString() : when.toLocaleString()),
    message);
}

function lastReload({reload, generation}) {
  if (!reload.ok) return "the last reload was refused";
  return generation > 1 ? `the last reload made generation ${generation}` : "no reload yet";
}

function render() {
  const {total} = model;
  renderVerdict(...verdict());
  update(byId("facts"), [
    stats.version, `process ${stats.pid}`, `up ${age(stats.uptime_seconds)}`,
    `generation ${stats.generation}`, plural(stats.workers.length, "worker"),
  ].join(" · "));
  update(byId("notices"), overloadedPools().map(overloadNotice),
    problems().map(([tone, headline, detail]) =>
      html("div", {class: `notice ${tone}`}, headline, detail && html("pre", {}, detail))));
  update(byId("tiles"),
    tile("Traffic/s", total.traffic, amount),
    tile("Latency p99", total.p99, latency),
    tile("Connections", total.active, amount),
    tile("Rejected/s", total.rejected, amount, true),
    tile("5xx/s", total.errors, amount, true));
  renderPools();
  renderTable("listeners", "Listeners", LISTENER_COLUMNS, model.listeners);
  renderTable("caches", "Caches", CACHE_COLUMNS, model.caches);
  renderTable("limits", "Limits", LIMIT_COLUMNS, model.limits);
  renderTable("applications", "Applications", APPLICATION_COLUMNS, model.applications);
  renderTable("names", "DNS", NAME_COLUMNS, Object.entries(stats.dns));
  update(byId("reload"), lastReload(stats));
  update(byId("events"), stats.events.map(eventItem));
}

function setContact(failure) {
  isLost = Boolean(failure);
  byId("lost").hidden = !isLost;
  document.body.classList.toggle("stale", isLost);
  if (!isLost) return;
  renderVerdict("bad", "no contact");
  update(byId("lost"), `Lost contact with the daemon (${failure.message}); still trying.`
    + (seenAt ? ` This is how it was at ${seenAt.toLocaleTimeString()}.` : ""));
}

async function poll() {
  const began = performance.now();
  try {
    const response = await fetch("stats", {signal: AbortSignal.timeout(PATIENCE_MS)});
    if (!response.ok) throw new Error(`status ${response.status}`);
    absorb(await response.json());
    setContact(null);
    render();
  } catch (failure) {
    setContact(failure);
  }
  // A large answer is asked for less often, to spare both the daemon and the browser.
  const pause = Math.min(3 * (performance.now() - began), PATIENCE_MS);
  setTimeout(poll, document.hidden ? PATIENCE_MS : Math.max(POLL_MS, pause));
}

byId("filter").addEventListener("input", renderPools);
byId("only-trouble").addEventListener("change", renderPools);
byId("pools").addEventListener("click", ({target: {dataset: {pool}}}) => {
  if (pool === undefined) return;
  rowsShown.set(pool, (rowsShown.get(pool) ?? FIRST_ROWS) + MORE_ROWS);
  renderPools();
});
poll();
