// The plain tables: listeners, limits, caches, applications, certificates and DNS names.

const FIRST_TABLE_ROWS = 25;

function expiry(days) {
  const span = Math.abs(days) >= 2 ? plural(Math.floor(Math.abs(days)), "day")
    : age(Math.abs(days) * 86400);
  return days > 0 ? `expires in ${span}` : `expired ${span} ago`;
}

const hasExpired = it => it.days_left !== null && it.days_left <= 0;
const isUnissued = it => it.source === "acme" && it.days_left === null;
const expiryTone = it => (hasExpired(it) ? "bad" : it.expires_soon ? "warn" : "good");
const rowsOf = (kind, subjects) =>
  Object.entries(subjects).map(([name, now]) => ({id: idOf(kind, name), name, now}));
const byUrgency = (a, b) =>
  Boolean(b.now.error) - Boolean(a.now.error) || a.now.days_left - b.now.days_left;
const certificates = () => rowsOf("certificate", stats.certificates).sort(byUrgency);
const clientTrust = () => rowsOf("trust", stats.client_trust ?? {}).sort(byUrgency);

function sourceOf({name, now: {source = "file"}}) {
  if (source === "acme") return "ACME";
  return source === "file" ? name : `${source}: ${name}`;
}

function expiryBadge({now}) {
  if (now.days_left !== null) return badge(expiryTone(now), expiry(now.days_left));
  return isUnissued(now) ? badge("warn", "not issued yet") : "";
}

const LISTENER_COLUMNS = [
  ["Listener", it => it.name],
  ["Traffic/s", it => trend(it.traffic), "trend"],
  ["Latency p99", it => latencyTrend(it.p99), "trend"],
  ["Open", it => amount(it.now.active)],
  ["Bytes/s", it => amount(latest(it.bytes)).replace("B", "G")],
  ["Rejected/s", it => toned("warn", latest(it.rejected))],
  ["5xx/s", it => alarming(latest(it.errors))],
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
const CACHE_COLUMNS = [
  ["Cache", it => it.name],
  ["Requests/s", it => trend(it.traffic), "trend"],
  ["Hit ratio", it => percent(recent(it.hits) / recent(it.traffic))],
  ["Objects", it => amount(it.now.objects)],
  ["Full", it => percent(it.now.bytes / it.now.size)],
  ["Evicted/s", it => amount(latest(it.evicted))],
  ["On disk", it => amount(it.now.disk_size ? it.now.disk_objects : NaN)],
  ["Disk full", it => percent(it.now.disk_bytes / it.now.disk_size)],
  ["Disk failures", it => alarming(it.now.disk_failures)],
];
const APPLICATION_COLUMNS = [
  ["Application", it => it.name],
  ["Requests/s", it => trend(it.traffic), "trend"],
  ["Rejected/s", it => trend(it.rejected), "trend"],
  ["5xx/s", it => alarming(latest(it.errors))],
];
const CERTIFICATE_COLUMNS = [
  ["Names", it => (it.now.names ?? []).join(", "), "prose"],
  ["Source", sourceOf, "prose"],
  ["Expiry", expiryBadge, "state"],
  ["Last error", it => it.now.error ?? "", "prose"],
];
const NAME_COLUMNS = [
  ["Name", it => it.name],
  ["Last lookup", it => (it.now.error ? badge("bad", "failed") : badge("good", "ok")), "state"],
  ["Records in use", it => amount(it.now.records)],
];

function renderTable(id, title, columns, rows) {
  const [shown, more] = firstRows(id, rows, FIRST_TABLE_ROWS);
  update(byId(id), rows.length > 0 && [heading(title), table(columns, shown), more]);
}

const firstIf = (rows, isUrgent) => [...rows].sort((a, b) => isUrgent(b) - isUrgent(a));

function renderTables() {
  const rejects = it => recent(it.rejected) > 0;
  renderTable("listeners", "Listeners", LISTENER_COLUMNS, model.listeners);
  renderTable("limits", "Limits", LIMIT_COLUMNS, firstIf(model.limits, rejects));
  renderTable("caches", "Caches", CACHE_COLUMNS, model.caches);
  renderTable("applications", "Applications", APPLICATION_COLUMNS,
    firstIf(model.applications, rejects));
  renderTable("certificates", "Certificates", CERTIFICATE_COLUMNS,
    [...certificates(), ...clientTrust()]);
  renderTable("names", "DNS", NAME_COLUMNS,
    firstIf(rowsOf("name", stats.dns), it => Boolean(it.now.error)));
}
