// Asks for the stats, draws the page, and says when what it shows is stale.

const POLL_MS = 1000;
const PATIENCE_MS = 5000;
const CONTENTS = {failures: "Failures", routes: "Routes", pools: "Pools", changes: "Events"};

let lostBecause = null;
let timer = null;
let refreshing = Promise.resolve();

/** Sets the header. Unlike the rest, it is updated even while it is selected. */
function renderHeader({tone, verdict}) {
  if (byId("verdict").className !== `badge ${tone}`) update(byId("announcement"), verdict);
  byId("verdict").className = `badge ${tone}`;
  update(byId("verdict"), verdict);
  document.title = `${verdict} · evenkeel`;
  document.body.classList.toggle("stale", lostBecause !== null);
  byId("lost").hidden = lostBecause === null;
  update(byId("lost"), lostBecause !== null && [
    `Lost contact with the daemon (${lostBecause}); still trying.`,
    model && ` This is how it was at ${moment(model.seenAt)}.`,
  ]);
}

function render() {
  redraw(() => {
    const found = model ? findings() : [];
    if (model) {
      renderSummary(found);
      renderNotices();
      renderHistory();
      renderFailures();
      renderRoutes();
      renderPools();
      renderEvents();
      renderTables();
    }
    update(byId("contents"), Object.entries(CONTENTS).map(([id, title]) =>
      byId(id).hasChildNodes() && link(title, id)));
    selected = null;
    if (lostBecause !== null) renderHeader({tone: "bad", verdict: "no contact"});
    else if (model) renderHeader(found[0]);
  });
}

async function load() {
  try {
    // The page's own URL may hold a password, and fetch refuses a URL that does.
    const url = new URL("stats", location.origin + location.pathname);
    const response = await fetch(url, {signal: AbortSignal.timeout(PATIENCE_MS)});
    if (!response.ok) throw new Error(`status ${response.status}`);
    absorb(await response.json(), lostBecause !== null);
    lostBecause = null;
    render();
  } catch (failure) {
    lostBecause = failure.name === "TimeoutError" ? "it does not answer" : failure.message;
    selected = null; // in case drawing is what failed
    renderHeader({tone: "bad", verdict: "no contact"});
  }
}

/** Loads the stats once any load in progress has ended, and plans the next. */
function refresh() {
  refreshing = refreshing.then(async () => {
    clearTimeout(timer);
    const began = performance.now();
    await load();
    // A large answer is asked for less often, to spare both the daemon and the browser.
    const pause = Math.min(3 * (performance.now() - began), PATIENCE_MS);
    timer = setTimeout(refresh, document.hidden ? PATIENCE_MS : Math.max(POLL_MS, pause));
  });
  return refreshing;
}

byId("filter").addEventListener("input", render);
byId("only-trouble").addEventListener("change", render);
document.addEventListener("visibilitychange", () => document.hidden || refresh());
// What a link or the Tab key leads to must not end up under the header.
new ResizeObserver(([{target: header}]) => {
  document.documentElement.style.setProperty("--header", `${header.offsetHeight}px`);
}).observe(document.querySelector("header"));
renderHeader({tone: "plain", verdict: "connecting"});
refresh();
