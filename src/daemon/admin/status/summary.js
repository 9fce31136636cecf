// The headline, and the notices under it.

const SERIOUS_SHARE = 0.05; // of requests, as in monitoring/alerts.yaml
const ENOUGH_TO_JUDGE = 10; // failures; fewer may be chance
const SLOW_SECONDS = 0.5; // a lower p99 is never called slow
const SLOW_FACTOR = 5;
const OVERLOAD_NOTICES = 3; // the headline names every overloaded pool

/** A series of the daemon's history, summed over about the last so many seconds. */
function historyTotal(series, seconds) {
  if (!stats.history) return NaN;
  const {interval_seconds: interval, age_seconds: since, listeners} = stats.history;
  const whole = Math.max(1, Math.round((seconds - since) / interval));
  return sum(Object.values(listeners), it => sum(it[series].slice(-whole)) + it.current[series]);
}

/** How far back the failures go. After an upgrade, that is further than the process's start. */
function secondsKnown() {
  if (!stats.history) return stats.uptime_seconds;
  const {interval_seconds: interval, age_seconds: since, listeners} = stats.history;
  return since + interval * (Object.values(listeners)[0]?.requests.length ?? 0);
}

function failedInHistory(kind, seconds) {
  if (kind !== CLIENT) return historyTotal(kind === ERROR ? "responses_5xx" : "limited", seconds);
  return historyTotal("responses_4xx", seconds) - countOf(model.failures, LIMITED, "last_minute");
}

/** How many failed in this way in the last minute, and their part of the traffic. The list of
 * failures can overflow, and the history knows only statuses, so the higher count is the truer.
 * Their minutes differ by a few seconds, so the count is the list's own while that is whole. */
function lastMinuteOf(kind) {
  const listed = countOf(model.failures, kind, "last_minute");
  const most = listed && Math.max(listed, failedInHistory(kind, 60) || 0);
  return {
    count: hasOverflowed() ? most : listed,
    share: Math.min(most / historyTotal("requests", 60), 1),
  };
}

const clientsMostlyFail = () => lastMinuteOf(CLIENT).share > 0.5;

/** Leads to the most frequent failure of a kind: its route, its cause, and its backend or limit. */
function chiefCause(kind, isMeant = it => it.kind === kind) {
  const groups = failureGroups().filter(isMeant);
  const chief = groups.reduce((most, it) => (it.last_minute > most.last_minute ? it : most));
  const where = culprits(chief, false);
  return [
    groups.length > 1 && "Most often ", chief.status > 0 && `${chief.status} `,
    chief.route ? ["on route ", routeLink(chief.listener, chief.route), ": "]
      : chief.listener && `on listener ${chief.listener}: `,
    link(causeOf(chief), chief.id, kind === CLIENT && "own"), where && [" (", where, ")"], ".",
  ];
}

/** A finding has a tone, a short verdict for the header, a headline, and perhaps a lead. Among
 * warnings, the one with the highest rank comes first. */
const finding = (tone, verdict, headline = verdict, lead = null, rank = 0) =>
  ({tone, verdict, headline, lead, rank: tone === "bad" ? 2 : rank});

/** The verbs say what happens to such requests, in the present and in the past. */
function failureFinding(kind, seriousTone, present, past) {
  const failures = model.failures.filter(it => it.kind === kind);
  if (failures.length === 0) return null;
  const noun = failures.every(it => isTcp(it.listener)) ? "connection" : "request";
  const seconds = Math.min(...failures.map(it => it.last_seconds));
  const ended = seconds >= RECENT ? `; the latest was ${age(seconds)} ago` : "";
  const {count, share} = lastMinuteOf(kind);
  if (!(share > 0)) {
    const what = `${plural(countOf(failures, kind), noun)} ${past}`;
    return finding("warn", `${what} lately`, `${what} in the last 5 minutes${ended}`,
      chiefCause(kind), -1);
  }
  // A minute's average understates an outage that has just begun.
  const countNow = failedInHistory(kind, 0);
  const shareNow = Math.min(countNow / historyTotal("requests", 0), 1);
  const isRising = countNow >= ENOUGH_TO_JUDGE && shareNow > 1.5 * share;
  const worst = isRising ? shareNow : share;
  return finding(worst < SERIOUS_SHARE ? "warn" : seriousTone,
    `${roughly(worst)} of ${noun}s ${ended ? past : present}`,
    `${plural(count, noun)} ${past} in the last minute, ${roughly(share)} of all`
      + (isRising ? `, and ${roughly(shareNow)} now` : ended),
    chiefCause(kind), worst < SERIOUS_SHARE ? 0 : 1);
}

/** A client that leaves is its own affair, but many that leave unanswered point to a slow pool. */
function impatienceFinding() {
  const hasLeft = it => it.reason === "client_left" && !it.status;
  const count = sum(model.failures.filter(hasLeft), it => it.last_minute);
  const share = Math.min(count / historyTotal("requests", 60), 1);
  return count >= ENOUGH_TO_JUDGE && share >= SERIOUS_SHARE && finding("warn",
    `${roughly(share)} of clients give up`,
    `${count} clients gave up waiting in the last minute, ${roughly(share)} of all`,
    chiefCause(CLIENT, hasLeft), 1);
}

/** A listener's p99 now and before, if it was far above its median in the last two intervals. */
function slowdownOf([listener, {requests, p99_seconds: p99}]) {
  const earlier = p99.slice(0, -2).filter(Number.isFinite).sort((a, b) => a - b);
  const usual = earlier[earlier.length >> 1];
  const isSlow = seconds => seconds >= Math.max(SLOW_SECONDS, SLOW_FACTOR * usual);
  return earlier.length > 0 && sum(requests.slice(-2)) >= ENOUGH_TO_JUDGE &&
    p99.slice(-2).every(isSlow) && {listener, usual, now: latest(p99)};
}

/** Of some routes or backends, the one whose p99 is highest, if that is slow. */
function slowestOf(subjects) {
  const p99Of = it => Math.max(0, ...it.p99.slice(-RECENT).filter(Number.isFinite));
  return subjects.filter(it => p99Of(it) >= SLOW_SECONDS).sort((a, b) => p99Of(b) - p99Of(a))[0];
}

function slownessFinding() {
  const [worst] = Object.entries(stats.history?.listeners ?? {}).map(slowdownOf).filter(Boolean)
    .sort((a, b) => b.now - a.now);
  if (!worst) return null;
  const {listener, usual, now} = worst;
  const route = slowestOf(model.routes.filter(it => it.listener === listener));
  const pools = model.pools.filter(pool => route?.now.pools.includes(pool.name));
  const backend = slowestOf(pools.flatMap(pool => pool.backends));
  const pool = pools.find(it => it.backends.includes(backend))?.name;
  const parts = [
    route && !isSpecial(route) && ["route ", routeLink(listener, route.name)],
    backend && culprits({pool, backends: [{backend: backend.name}]}),
  ].filter(Boolean);
  return finding("warn", "latency is up",
    `The p99 latency of ${listener} is ${latency(now)}, up from ${latency(usual)}`,
    parts.length > 0 && ["Slowest: ", commas(parts), "."], 1);
}

function backendFinding(tone, state, isSo) {
  const found = model.pools.flatMap(pool => pool.backends.filter(isSo).map(it => [pool, it]));
  if (found.length === 0) return null;
  const named = found.slice(0, BACKENDS_NAMED).map(([pool, it]) =>
    link(`${pool.name}/${it.name}`, it.id, pool.id));
  const rest = found.length - named.length;
  return finding(tone, `${plural(found.length, "backend")} ${state}`, undefined,
    [commas(named), rest > 0 && ` and ${rest} more`,
      found.length === 1 && html("span", {class: "why"}, ` · ${remarksOn(found[0][1])}`)]);
}

/** Everything that is wrong, the most urgent first, or else that nothing is. */
function findings() {
  const overloaded = model.pools.filter(pool => pool.shedding);
  const expired = sum(certificates(), it => hasExpired(it.now));
  const found = [
    overloaded.length > 0 && finding("bad", `${plural(overloaded.length, "pool")} overloaded`,
      undefined, commas(overloaded.map(pool => poolLink(pool.name)))),
    failureFinding(ERROR, "bad", "fail", "failed"),
    backendFinding("bad", "down", it => it.now.state === "down"),
    backendFinding("bad", "stalled", it => it.now.stalled),
    expired > 0 && finding("bad", `${plural(expired, "certificate")} expired`),
    failureFinding(LIMITED, "warn", "hit a limit", "hit a limit"),
    slownessFinding(),
    backendFinding("warn", "failing", it => it.isFailing),
    impatienceFinding() || clientsMostlyFail() &&
      failureFinding(CLIENT, "warn", "end in a client's error", "ended in a client's error"),
  ].filter(Boolean).sort((a, b) => b.rank - a.rank);
  if (!stats.ready) found.unshift(finding("warn", "not ready", "The daemon is not ready"));
  if (found.length > 0) return found;
  if (problems().length > 0) {
    return [finding("warn", "needs attention",
      "No request is failing, but something needs attention")];
  }
  const own = countOf(model.failures, CLIENT);
  const seconds = secondsKnown();
  const span = `in the last ${seconds < HISTORY_SECONDS ? age(Math.max(seconds, 1)) : "5 minutes"}`;
  return [finding("good", "healthy", "Healthy", own === 0
    ? `No request has failed ${span}.`
    : [`The only errors ${span} were `,
      link(`${grouped.format(own)} of clients' own`, "own", "own"), "."])];
}

function lastChange() {
  const event = identifiedEvents().find(isChange);
  if (!event) return null;
  const ago = age(Math.max(0, model.seenAt - new Date(event.time)) / 1000);
  return [" · ", link(`${event.kind}${isRefusal(event) ? " refused" : ""} ${ago} ago`, event.id)];
}

function renderSummary([first, ...rest]) {
  update(byId("summary"), html("div", {class: `summary ${first.tone}`},
    html("h2", {}, first.headline),
    first.lead && html("p", {}, first.lead),
    rest.length > 0 && html("ul", {}, rest.map(({tone, headline, lead}) =>
      html("li", {}, html("b", {class: tone}, `${headline}. `), lead))),
    html("div", {id: "facts", class: "faint"},
      dotted(stats.version, `process ${stats.pid}`, `up ${age(stats.uptime_seconds)}`,
        `generation ${stats.generation}`, plural(stats.workers.length, "worker")),
      lastChange())));
}

// ---- Notices

function overloadNotice(pool) {
  const figure = ({name, shed, now}) => html("div", {class: latest(shed) > 0 ? "bad" : "plain"},
    small(`${name} priority · ${amount(now.queued)} queued`),
    html("b", {}, `${amount(latest(shed))} shed/s`), sparkline(shed));
  return html("div", {key: pool.id, class: "notice bad"},
    `Pool ${pool.name} is overloaded, and has been shedding for ${age(pool.shedding_seconds)}`,
    html("p", {}, pool.shedding_reason),
    html("div", {class: "priorities"}, pool.priorities.map(figure)));
}

/** Each problem is [key, tone, headline, detail]. */
function problems() {
  const lookups = Object.entries(stats.dns).filter(([, it]) => it.error).map(([name, it]) =>
    `${name}: ${it.error} (${it.records ? "keeping the last good answer" : "no answer yet"})`);
  const {error, needs_restart: needsRestart} = stats.reload;
  const upgrade = stats.events.find(it => it.kind === "upgrade");
  const out = model.pools.filter(pool => pool.isOut).map(pool => pool.name);
  const listing = (key, tone, headline, rows, describe) =>
    rows.length > 0 && [key, tone, headline, rows.map(describe).join("\n")];
  const expiring = (key, rows, tone, headline) => listing(`${key} ${tone}`, tone, headline,
    rows.filter(it => expiryTone(it.now) === tone), it => `${it.name} ${expiry(it.now.days_left)}`);
  const failing = [...certificates(), ...clientTrust()]
    .filter(it => it.now.error && !isUnissued(it.now));
  return [
    out.length === 1 && ["out", "bad", `Pool ${out[0]} has no backend up`],
    out.length > 1 && ["out", "bad", `${out.length} pools have no backend up`, out.join(", ")],
    expiring("certificates", certificates(), "bad", "An expired certificate is in use; renew it"),
    expiring("crls", clientTrust(), "bad",
      "A revocation list has expired, so the clients of its authority are refused; renew it"),
    error &&
      ["reload", "bad", "The last reload was refused; the earlier file is still in force", error],
    upgrade && isRefusal(upgrade) && ["upgrade", "bad",
      "The last upgrade was refused; the earlier process is still serving",
      [upgrade.message, ...upgrade.details].join("\n")],
    listing("unissued", "warn", "A certificate has not been issued yet",
      certificates().filter(it => isUnissued(it.now)),
      it => `${it.now.names.join(", ")}: ${it.now.error ?? "waiting for the authority"}`),
    listing("renewals", "warn", "A renewal failed; the earlier version is still in use", failing,
      it => `${it.name}: ${it.now.error}`),
    expiring("certificates", certificates(), "warn", "A certificate expires soon; renew it"),
    expiring("crls", clientTrust(), "warn", "A revocation list expires soon; renew it"),
    needsRestart && ["restart", "warn", "Some settings are not in force yet", needsRestart],
    lookups.length > 0 && ["dns", "warn", "DNS lookups are failing", lookups.join("\n")],
    stats.redis?.up === false &&
      ["redis", "warn", "Redis is down; shared limits follow on_redis_failure"],
  ].filter(Boolean);
}

function renderNotices() {
  update(byId("notices"),
    model.pools.filter(pool => pool.shedding).slice(0, OVERLOAD_NOTICES).map(overloadNotice),
    problems().map(([key, tone, headline, detail]) =>
      html("div", {key, class: `notice ${tone}`}, headline, detail && html("pre", {}, detail))));
}
