// The table of routes. A row opens to show the route's statuses, causes and pools.

const FIRST_ROUTES = 15;

const troubleOf = ({failures}) => (countOf(failures, ERROR) > 0 ? 2
  : countOf(failures, LIMITED) > 0 ? 1 : 0);

// Each order is by a number, highest first. Traffic is the total, so that rows seldom move.
const ROUTE_ORDERS = {
  trouble: it => countOf(it.failures, ERROR) * 2 ** 24 + countOf(it.failures, LIMITED),
  traffic: it => trafficOf(it),
  latency: it => lastKnown(it.p99) || it.now.latency_seconds?.p99 || 0,
  "clients' errors": it => countOf(it.failures, CLIENT),
};

const isSpecial = ({name}) => name === NO_ROUTE || ROUTE_SUMS.includes(name);
const trafficOf = ({now}) => COUNTERS.route.traffic(now);

function routeCell({id, name, listener}) {
  const meaning = name === NO_ROUTE ? "no route matched"
    : name === "(other)" && plural(stats.listeners[listener].routes_omitted, "quieter route");
  return [disclosure(id, name), small(dotted(`on ${listener}`, meaning))];
}

/** Once the list of failures has overflowed, a route that is not in it may still have some. */
function failureCell({failures}, kind) {
  return toned(kind.tone, countOf(failures, kind) || (hasOverflowed() ? NaN : 0));
}

const ROUTE_COLUMNS = [
  ["Route", routeCell],
  ["Pool", it => commas((it.now.pools ?? []).map(poolLink)), "left"],
  ["Traffic/s", it => trend(it.traffic), "trend"],
  ["Latency p99", it => latencyTrend(it.p99), "trend"],
  ["Failed", it => failureCell(it, ERROR)],
  ["Limited", it => failureCell(it, LIMITED)],
  ["Clients' errors", it => failureCell(it, CLIENT)],
];

function breakdown(title, counts = {}) {
  const parts = Object.entries(counts).filter(([, count]) => count > 0);
  return parts.length > 0 && html("div", {}, html("dt", {}, title), parts.map(([name, count]) =>
    html("dd", {key: name}, name, html("b", {}, grouped.format(count)))));
}

function routeDetails(route) {
  const {listener, name, now, failures} = route;
  const {p50, p99, count} = now.latency_seconds ?? {};
  const figure = (label, text) => html("dd", {}, label, html("b", {}, text));
  return [
    small(`${plural(trafficOf(route), "connections" in now ? "connection" : "request")} in all`),
    html("dl", {},
      breakdown("Statuses", now.responses_by_status),
      breakdown("Answered", now.completed_by_cause),
      breakdown("Rejected", now.rejected_by_cause),
      breakdown("Aborted", now.aborted_by_cause),
      breakdown("Closed", now.closed_by_cause),
      breakdown("gRPC", now.grpc_calls_by_status),
      breakdown("Cache", now.cache_by_result),
      count > 0 && html("div", {}, html("dt", {}, "Latency"),
        figure("p50", latency(p50)), figure("p99", latency(p99)))),
    command(tailOf({listener, route: !isSpecial(route) && name},
      {status: failures.some(it => it.status >= 500) && "5xx"})),
  ];
}

function renderRoutes() {
  const passes = currentFilter();
  const orders = Object.keys(ROUTE_ORDERS);
  const rankOf = ROUTE_ORDERS[chosen("Sort by", orders)];
  // A listener without routes has one row, which would only repeat the listener's.
  const all = model.routes.filter(it => it.name !== NO_ROUTE ||
    trafficOf(it) > 0 && Object.keys(stats.listeners[it.listener].routes).length > 1);
  const omitted = sum(model.listeners, it => it.now.routes_omitted ?? 0);
  const routes = all
    .filter(it => passes(troubleOf(it) > 0, () => [it.listener, it.name, ...it.now.pools ?? []]))
    .map(it => [rankOf(it), it]).sort(([a], [b]) => b - a).map(([, it]) => it);
  const [shown, more] = firstRows("routes", routes, FIRST_ROUTES);
  update(byId("routes"), all.length > 0 && [
    heading("Routes", faint("failures are those of the last 5 minutes"), menu("Sort by", orders)),
    shown.length > 0 ? table(ROUTE_COLUMNS, shown, routeDetails)
      : html("p", {class: "empty"}, "No route matches."),
    more,
    omitted > 0 && html("p", {class: "note faint"}, "Only the busiest routes and those that fail "
      + `are listed; ${grouped.format(omitted)} more are summed in (other).`),
  ]);
}
