// The pools, each a line that opens to show its backends.

const FIRST_POOLS = 60;
const FIRST_BACKENDS = 25;
const FILTERED_BACKENDS = 60;
const POOLS_OPENED = 3; // the most that the page opens by itself
const STATE_TONES = {up: "good", down: "bad", checking: "warn", draining: "warn", disabled: "warn"};

/** The daemon's reason names only the latest failure, so other statuses are added to it. */
function remarksOn({now, isFailing, reasonIsFailure, isLimited, answers}) {
  const lastFailure = now.last_failure && !now.reason.includes(now.last_failure) &&
    `last failure ${age(now.last_failure_seconds)} ago: ${now.last_failure}`;
  const reason = !isFailing || reasonIsFailure || now.stalled || isLimited ? now.reason : "";
  const statuses = [...new Set(answers.map(it => it.grpc_status ?? it.status))]
    .filter(status => !`${reason} ${lastFailure}`.includes(`status ${status}`)).join(", ");
  return dotted(!isFailing && `for ${age(now.state_seconds)}`, reason,
    (statuses || !reason) && `answered with status ${statuses || "5xx"}`, lastFailure);
}

function stateCell(backend) {
  const {now} = backend;
  const isUp = now.state === "up";
  return [
    badge(STATE_TONES[now.state], now.state),
    backend.isFailing && badge("bad", "failing"),
    now.stalled && badge("bad", "stalled"),
    backend.isLimited && !now.stalled && badge("warn", "limited"),
    now.override && badge("warn", `override: ${now.override}`),
    now.backup && badge("plain", "backup"),
    isUp && now.strength < 1 && badge("plain", `${percent(now.strength)} strength`),
    isUp && !now.in_subset && !now.backup && badge("plain", "outside the subset"),
    small(remarksOn(backend)),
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
  return [amount(active), abandoned > 0 && small(`+${amount(abandoned)} abandoned`)];
}

function backendColumns({backends}) {
  const traffic = sum(backends, it => recent(it.traffic));
  const shareOf = it => recent(it.traffic) / traffic;
  const scale = backends.reduce(
    (most, it) => Math.max(most, shareOf(it) || 0, it.now.intended_share ?? 0), 0);
  const details = ({name, now}) =>
    dotted(now.address !== name && now.address, `weight ${now.weight}`);
  return [
    ["Backend", it => [it.name, small(details(it))]],
    ["State", stateCell, "state"],
    ["Share / intended", it => shareCell(shareOf(it), it.now.intended_share, scale), "share"],
    ["Picks/s", it => trend(it.traffic), "trend"],
    ["Latency p99", it => latencyTrend(it.p99), "trend"],
    ["Active", activeCell, "active"],
    ["Load", it => amount(it.now.load), "figure"],
    ["Fails/s", it => alarming(latest(it.failures)), "figure"],
    ["5xx/s", it => alarming(latest(it.errors)), "figure"],
  ];
}

function poolHeading(pool, isOpen) {
  const counts = Object.entries(STATE_TONES).map(([state, tone]) => {
    const count = countIn(state, pool.backends);
    return count > 0 && badge(tone, `${count} ${state}`);
  });
  const failing = sum(pool.backends, it => it.isFailing);
  const stalled = sum(pool.backends, it => it.now.stalled);
  const picks = sum(pool.backends, it => latest(it.traffic));
  return html("h3", {},
    disclosure(pool.id, pool.name, isOpen), faint(pool.balance ?? "removed"), counts,
    failing > 0 && badge("bad", `${failing} failing`),
    stalled > 0 && badge("bad", `${stalled} stalled`),
    pool.shedding && badge("bad", "overloaded"),
    pool.queued > 0 && badge("warn", `${pool.queued} queued`),
    html("span", {class: "faint rate"}, `${amount(picks)} picks/s`));
}

function poolItem(pool, isOpen) {
  const [shown, more] = isOpen ? firstRows(pool.id, pool.matching, FIRST_BACKENDS) : [[]];
  return html("div", {key: pool.id, id: pool.id, class: isOpen ? "pool open" : "pool"},
    poolHeading(pool, isOpen), shown.length > 0 && table(backendColumns(pool), shown), more);
}

/** Opens all of a few pools, and among many the first that are in trouble. Only the reader closes
 * a pool. */
function openSome(pools) {
  let count = sum(pools, pool => opened.get(pool.id) === true);
  for (const pool of pools) {
    const isWanted = pools.length <= POOLS_OPENED || pool.urgency >= 2;
    if (isWanted && count < POOLS_OPENED && !opened.has(pool.id)) {
      opened.set(pool.id, true);
      count++;
    }
  }
}

function renderPools() {
  const passes = currentFilter();
  const byUrgency = (a, b) => b.urgency - a.urgency;
  const pools = model.pools.map(pool => ({
    ...pool,
    matching: pool.backends.filter(({name, now, urgency}) => passes(urgency > 0 || pool.shedding,
      () => [pool.name, name, now.address, now.state, now.reason, now.override])).sort(byUrgency),
  })).filter(pool => pool.matching.length > 0 || passes(pool.isOut, () => [pool.name]))
    .sort(byUrgency);
  if (!isFiltered()) openSome(pools);
  const [shown, more] = firstRows("pools", pools, FIRST_POOLS);
  // What a filter finds is shown at once, as far as that is quick.
  let rows = 0;
  const items = shown.map(pool => {
    const isOpen = opened.get(pool.id) ?? (isFiltered() && rows < FILTERED_BACKENDS);
    if (isOpen) rows += pool.matching.length;
    return poolItem(pool, isOpen);
  });
  const backends = sum(model.pools, pool => pool.backends.length);
  update(byId("pools"), model.pools.length > 0 && [
    heading("Pools",
      faint(dotted(plural(model.pools.length, "pool"), plural(backends, "backend")))),
    html("div", {class: "pools"}, items), more,
    pools.length === 0 && html("p", {id: "no-match", class: "empty"}, "No backend matches."),
  ]);
}
