// What failed in the last five minutes: on which route, why, and at which backend or limit.

const FIRST_FAILURES = 6;
const BACKENDS_NAMED = 4;

/** Joins the failures that differ only in their backend. Those that still happen come first. */
function failureGroups() {
  const groups = groupBy(model.failures, it => idOf(
    "failure", it.listener, it.route, it.status, it.grpc_status, it.reason, it.pool, it.limit));
  const isCurrent = group => group.last_minute > 0;
  return [...groups].map(([id, failures]) => ({
    ...failures[0], id,
    backends: failures.filter(it => it.backend),
    count: sum(failures, it => it.count),
    last_minute: sum(failures, it => it.last_minute),
    last_seconds: Math.min(...failures.map(it => it.last_seconds)),
  })).sort((a, b) => isCurrent(b) - isCurrent(a) || b.kind.rank - a.kind.rank || b.count - a.count);
}

/** Names the listener only where the route's name is not enough. */
function tailOf({listener, route}, filter) {
  const isUnique = route && model.listeners.every(it =>
    it.name === listener || !tracks.has(routeId(it.name, route)));
  return tailCommand({listener: !isUnique && listener, route, ...filter});
}

function tailFilter({status, reason}) {
  if (status >= 400) return {status: status >= 500 ? "5xx" : status};
  return {reason: reason !== "proxied" && reason};
}

/** The limit, or the backends and their pool, each as a link. */
function culprits({limit, pool, backends}, withCounts = backends.length > 1) {
  if (limit) return ["limit ", link(limit, idOf("limit", limit))];
  if (!pool) return null;
  const named = backends.slice(0, BACKENDS_NAMED).map(it =>
    [backendLink(pool, it.backend), withCounts && ` (${amount(it.count)})`]);
  const rest = backends.length - named.length;
  return [
    named.length > 0 && [backends.length > 1 ? "backends " : "backend ", commas(named),
      rest > 0 && ` and ${rest} more`, " of "],
    "pool ", poolLink(pool),
  ];
}

/** What the daemon knows of the backend or pool behind a failure, such as "connection refused". */
function evidence({reason, pool: name, backends}) {
  const pool = model.pools.find(it => it.name === name);
  if (reason === "overload") return pool?.shedding_reason;
  if (reason === "no_backend") {
    const out = pool?.isOut && pool.backends[0];
    return out && `${out.name} is ${out.now.state}: ${out.now.reason}`;
  }
  if (!reason?.startsWith("connect_") && reason !== "bad_response") return null;
  return tracks.get(idOf("backend", name, backends[0]?.backend))?.now.last_failure;
}

function placeOf({listener, route}) {
  if (route) return [routeLink(listener, route), small(`on ${listener}`)];
  return listener && [link(listener, idOf("listener", listener)), small("listener")];
}

function causeCell(group) {
  const [where, why] = [culprits(group), evidence(group)];
  return [
    group.status > 0 && badge(group.kind.tone, String(group.status)),
    html("b", {}, causeOf(group)), " ", group.reason && faint(group.reason),
    where && html("div", {}, where, why && faint(` · ${why}`)),
    !group.other && command(tailOf(group, tailFilter(group))),
  ];
}

const FAILURE_COLUMNS = [
  ["Route", placeOf],
  ["Cause", causeCell, "cause"],
  ["Last minute", it => toned(it.kind.tone, it.last_minute), "active"],
  ["5 minutes", it => amount(it.count), "active"],
  ["Latest", it => (it.last_seconds < 2 ? "now" : `${age(it.last_seconds)} ago`), "active"],
];

function failureTable(list, groups) {
  const [shown, more] = firstRows(list, groups, FIRST_FAILURES);
  return shown.length > 0 && [table(FAILURE_COLUMNS, shown), more];
}

function renderFailures() {
  const passes = currentFilter();
  const groups = failureGroups().filter(it => passes(true, () => [it.listener, it.route, it.status,
    it.reason, it.pool, it.limit, ...it.backends.map(each => each.backend)]));
  const own = groups.filter(it => it.kind === CLIENT);
  if (!opened.has("own") && clientsMostlyFail()) opened.set("own", true);
  update(byId("failures"), model.failures.length > 0 && [
    heading("What failed, and why", faint("in the last 5 minutes")),
    failureTable("failures", groups.filter(it => it.kind !== CLIENT)),
    own.length > 0 && html("div", {id: "own"},
      html("h3", {}, disclosure("own", "Clients' own errors"),
        faint(`${amount(sum(own, it => it.count))}, such as a 404 or a client that left`)),
      opened.get("own") && failureTable("own", own)),
    groups.length === 0 && html("p", {class: "empty"}, "No failure matches."),
  ]);
}
