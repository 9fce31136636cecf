// Turns each answer from /stats into rates and short histories. An unknown number is NaN.

const SAMPLES = 60; // in a sparkline
const RECENT = 10; // samples behind an actual share or a hit ratio, and behind "failing"
const PRIORITIES = ["low", "normal", "high"];
const NO_ROUTE = "(none)";
const ROUTE_SUMS = ["(other)", "(removed)"]; // rows that jump as routes enter or leave them

let stats = null;
let model = null;
let tracks = new Map();

const sum = (items, valueOf = it => it) => items.reduce((total, it) => total + valueOf(it), 0);
const latest = series => series.at(-1) ?? NaN;
const lastKnown = series => series.slice(-RECENT).findLast(Number.isFinite) ?? NaN;
const recent = series => sum(series.slice(-RECENT), value => value || 0);
const growth = (now, before) => (now >= before ? now - before : NaN);

function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return groups;
}

// The counters that are followed for each kind of subject.
const errorsOf = it => it.responses_by_class?.["5xx"] ?? 0;
const rejectedOf = it => it.rejected ?? 0;
const hitsIn = results => results.hit + results.stale + results.collapsed;
const COUNTERS = {
  listener: {
    traffic: it => it.requests || it.accepted,
    errors: errorsOf,
    rejected: rejectedOf,
    bytes: it => it.bytes_in + it.bytes_out,
  },
  route: {traffic: it => it.connections ?? it.requests},
  backend: {
    traffic: it => it.picks,
    errors: errorsOf,
    failures: it => it.failures,
  },
  priority: {shed: it => it.shed},
  cache: {
    traffic: it => it.requests,
    hits: it => hitsIn(it.requests_by_result),
    evicted: it => it.evicted,
  },
  limit: {traffic: it => it.admitted, rejected: rejectedOf},
  application: {traffic: it => it.requests, errors: errorsOf, rejected: rejectedOf},
};

/** The 99th percentile between two cumulative histograms, interpolated within a bucket. */
function p99Between(now, before) {
  const rank = 0.99 * growth(now?.count, before?.count);
  if (!(rank > 0 && now.buckets)) return NaN;
  let [lower, below] = [0, 0];
  for (const bound of Object.keys(now.buckets).filter(isFinite).sort((a, b) => a - b)) {
    const count = growth(now.buckets[bound], before.buckets?.[bound] ?? 0);
    if (count >= rank) return lower + (bound - lower) * (rank - below) / (count - below);
    [lower, below] = [Number(bound), count];
  }
  return lower;
}

function record(series, value) {
  if (series.push(value) > SAMPLES) series.shift();
}

/** The samples of one subject, such as a route or a backend: a series for each of its counters. */
class Track {
  constructor(kind, id, name) {
    Object.assign(this, {counters: COUNTERS[kind], id, name, p99: []});
    for (const series in this.counters) this[series] = [];
  }

  advance(now, seconds) {
    const before = this.now;
    this.now = now;
    if (!before || ROUTE_SUMS.includes(this.name) && now.id === null) return;
    for (const series in this.counters) {
      const read = this.counters[series];
      record(this[series], growth(read(now), read(before)) / seconds);
    }
    record(this.p99, seconds ? p99Between(now.latency_seconds, before.latency_seconds) : NaN);
  }
}

const isTcp = listener => "connections" in (stats.listeners[listener]?.routes[NO_ROUTE] ?? {});
const hasOverflowed = () => model.failures.at(-1)?.other === true;
const countOf = (failures, kind, field = "count") =>
  sum(failures, it => (it.kind === kind ? it[field] : 0));

/** Notes how a backend fares. `failures` are those of the last five minutes that name it. */
function assess(backend, failures = []) {
  const {now} = backend;
  const isUp = now.state === "up";
  const isRecent = seconds => (seconds ?? Infinity) <= Math.min(RECENT, now.state_seconds);
  // The answers that took a backend down came just before it went down.
  backend.answers = failures.filter(it => it.kind === ERROR && it.reason === "proxied" &&
    (now.state === "down" ? it.last_seconds < now.state_seconds + 1 : isRecent(it.last_seconds)));
  backend.reasonIsFailure = now.failing || isRecent(now.last_failure_seconds);
  backend.isFailing =
    isUp && (backend.reasonIsFailure || backend.answers.length > 0 || recent(backend.errors) > 0);
  backend.isLimited = isUp && now.concurrency_limit > 0;
  if (now.state === "down") backend.urgency = 3;
  else if (backend.isFailing || now.stalled) backend.urgency = 2;
  else backend.urgency = !isUp || now.override || backend.isLimited ? 1 : 0;
}

const countIn = (state, backends) => sum(backends, it => it.now.state === state);

function assessPool(pool) {
  pool.isOut = pool.balance !== null && countIn("up", pool.backends) === 0;
  pool.urgency = pool.isOut ? 5 : pool.shedding ? 4
    : pool.backends.reduce((most, it) => Math.max(most, it.urgency), 0);
  return pool;
}

const prioritiesOf = pool => Object.fromEntries(PRIORITIES.map(name =>
  [name, {shed: pool.shed_by_priority[name], queued: pool.queued_by_priority[name]}]));

/** Takes in an answer. Rates break at a gap, and at a new process, which has its own clock. */
function absorb(next, isAfterGap) {
  const isContinuous = !isAfterGap && next.pid === stats?.pid;
  const seconds = (isContinuous && growth(next.uptime_seconds, stats.uptime_seconds)) || NaN;
  const earlier = tracks;
  tracks = new Map();
  function follow(subjects, kind, ...scope) {
    const prefix = idOf(kind, ...scope);
    return Object.entries(subjects).map(([name, now]) => {
      const id = `${prefix}/${idOf(name)}`;
      // A route's own id changes when its name comes to mean another route.
      const old = earlier.get(id);
      const track = old && old.now.id === now.id ? old : new Track(kind, id, name);
      tracks.set(id, track);
      track.advance(now, seconds);
      return track;
    });
  }

  const failures = next.failures.map(it => ({...it, kind: kindOf(it)}));
  const ofRoute = groupBy(failures, it => routeId(it.listener, it.route ?? NO_ROUTE));
  const ofBackend = groupBy(failures, it => idOf("backend", it.pool, it.backend));
  const routes = Object.entries(next.listeners).flatMap(([listener, it]) =>
    follow(it.routes, "route", listener).map(route =>
      Object.assign(route, {listener, failures: ofRoute.get(route.id) ?? []})));
  const pools = Object.entries(next.pools).map(([name, pool]) => {
    const backends = follow(pool.backends, "backend", name);
    for (const backend of backends) assess(backend, ofBackend.get(backend.id));
    const priorities = follow(prioritiesOf(pool), "priority", name);
    return assessPool({...pool, id: poolId(name), name, backends, priorities});
  });
  model = {
    failures, routes, pools,
    listeners: follow(next.listeners, "listener"),
    caches: follow(next.caches, "cache"),
    limits: follow(next.limits, "limit"),
    applications: follow(next.applications, "application"),
    seenAt: new Date(),
  };
  stats = next;
}
