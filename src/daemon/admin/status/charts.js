// The last five minutes, drawn from the history that the daemon keeps.

const HISTORY_SECONDS = 300;
const ALL_LISTENERS = "all listeners";

/** The history of some listeners together. Each series is of rates, and has a rate for `now`, which
 * takes in the interval in progress. The p99 is that of the slowest listener. */
function combinedHistory(names) {
  const {interval_seconds: interval, age_seconds: since, listeners} = stats.history;
  const all = names.map(name => listeners[name]);
  const across = (field, join) =>
    (all[0]?.[field] ?? []).map((_, index) => join(all.map(it => it[field][index])));
  function rates(field) {
    const counts = across(field, values => sum(values));
    const span = since + (counts.length > 0 ? interval : 0);
    const now = ((counts.at(-1) ?? 0) + sum(all, it => it.current[field])) / span;
    return Object.assign(counts.map(count => count / interval), {now});
  }
  const p99 = across("p99_seconds", values => Math.max(...values.filter(Number.isFinite)));
  return {
    requests: rates("requests"), errors: rates("responses_5xx"), unanswered: rates("failed"),
    refusals: rates("responses_4xx"), limited: rates("limited"),
    p99: Object.assign(p99, {now: latest(p99)}),
  };
}

const slotsInChart = () => Math.round(HISTORY_SECONDS / stats.history.interval_seconds);
const historyEnd = () => model.seenAt - 1000 * stats.history.age_seconds;

/** Draws a bar for each interval, on top of the series `below`. A bar is never too low to see. */
function bars(tone, series, peak, below = []) {
  const width = 100 / slotsInChart();
  const heightOf = value => (value > 0 ? Math.max(18.5 * value / peak, 0.75) : 0);
  const shapes = series.map((value, index) => value > 0 &&
    `M${digits(100 - (series.length - index) * width)},${digits(20 - heightOf(below[index]))}`
    + `v-${digits(heightOf(value))}h${digits(0.8 * width)}v${digits(heightOf(value))}Z`);
  return svg("path", {class: tone, d: shapes.filter(Boolean).join("")});
}

/** A dashed line for each reload or upgrade that took effect. */
function changeMarks() {
  return stats.events.filter(it => isChange(it) && !isRefusal(it)).map(({time}) => {
    const x = 100 - (historyEnd() - new Date(time)) / (10 * HISTORY_SECONDS);
    return x >= 0 && svg("path", {class: "change", d: `M${digits(Math.min(x, 99.5))},0V20`});
  }).filter(Boolean);
}

/** Areas that give an interval's time and value when the pointer rests on them. */
function readouts(series, describe) {
  const width = 100 / slotsInChart();
  return series.map((_, index) => {
    const back = series.length - 1 - index;
    const ago = age(back * stats.history.interval_seconds + stats.history.age_seconds);
    return svg("rect",
      {key: back, class: "interval", x: digits(100 - (back + 1) * width), width, height: 20},
      svg("title", {}, `${ago} ago: ${describe(index)}`));
  });
}

/** `draw` is given the peak. `second` is the [tone, name, series] of a further figure. */
function chart(title, series, format, draw, second, peak = peakOf(series)) {
  const highest = Math.max(peakOf(series), series.now || 0);
  const top = highest > 1e-9 && `peak ${format(highest)}`;
  const [tone, name, others] = second ?? [];
  const further = index => others?.[index] > 0 && `${format(others[index])} ${name}`;
  return html("div", {class: "chart", "data-chart": title},
    html("div", {class: "axis faint"}, html("span", {}, title), top && html("span", {}, top)),
    html("div", {class: "figures"}, html("b", {}, format(series.now)),
      further("now") && badge(tone, further("now"))),
    drawing({role: "img", "aria-label": dotted(title, top)}, draw(peak), changeMarks(),
      readouts(series, index => dotted(format(series[index]), further(index)))),
    html("div", {class: "axis faint"}, html("span", {}, "−5 min"), html("span", {}, "now")));
}

function renderHistory() {
  if (!stats.history) {
    update(byId("history"), heading("The last 5 minutes", faint("are kept if admin.http is set")));
    return;
  }
  const names = Object.keys(stats.history.listeners);
  const options = [ALL_LISTENERS, ...names];
  const shown = chosen("Show", options);
  const {requests, errors, unanswered, refusals, limited, p99} =
    combinedHistory(shown === ALL_LISTENERS ? names : [shown]);
  const line = series => peak => curve(series, peak, slotsInChart());
  const own = refusals.map((rate, index) => rate - limited[index]);
  update(byId("history"),
    heading("The last 5 minutes",
      changeMarks().length > 0 && faint("a dashed line is a reload or an upgrade"),
      names.length > 1 && menu("Show", options)),
    html("div", {class: "charts"},
      chart("Traffic/s", requests, amount, line(requests)),
      chart("5xx/s", errors, amount,
        peak => [bars("bad", errors, peak), bars("plain", unanswered, peak, errors)],
        ["plain", "unanswered", unanswered],
        peakOf(errors.map((rate, index) => rate + unanswered[index]))),
      chart("4xx/s", refusals, amount,
        peak => [bars("warn", limited, peak), bars("plain", own, peak, limited)],
        ["warn", "limited", limited], peakOf([...refusals, ...limited])),
      chart("Latency p99", p99, latency, line(p99))));
}
