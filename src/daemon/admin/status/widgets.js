// The parts that the sections are made of, and what the reader has opened, chosen or typed.

const MORE_ROWS = 250;

const opened = new Map(); // by id; absent until the reader or the page has decided
const rowsShown = new Map(); // by the id of a list
const choices = new Map(); // by the label of a menu
let target = null; // the id of the row that a link led to

/** An element's id. Names can hold any character, so they are escaped. */
const idOf = (...names) => names.map(name => encodeURIComponent(name)).join("/");

const badge = (tone, text) => html("span", {class: `badge ${tone}`}, text);
const faint = text => html("span", {class: "faint"}, text);
const small = (...children) => html("small", {}, children);
const toned = (tone, value) => html("span", {class: value > 0 ? tone : "nil"}, amount(value));
const alarming = value => toned("bad", value);
const heading = (title, ...rest) => html("div", {class: "heading"}, html("h2", {}, title), rest);

/** A handler that makes a change and shows it. What the reader acted on stays where it is. */
const action = change => event => {
  const control = event.currentTarget;
  const top = control.getBoundingClientRect().top;
  change(event);
  render();
  if (control.isConnected && !control.matches(".more"))
    scrollBy(0, control.getBoundingClientRect().top - top);
};

function disclosure(id, label, isOpen = opened.get(id) === true) {
  const onclick = action(() => opened.set(id, !isOpen));
  return html("button", {class: "disclosure", "aria-expanded": isOpen, onclick}, label);
}

/** A link to a section or a row. It opens `container`, and clears a filter that hides the row. */
function link(text, id, container) {
  function onclick(event) {
    event.preventDefault();
    target = id;
    if (container) opened.set(container, true);
    render();
    if (!byId(id)) {
      [byId("filter").value, byId("only-trouble").checked] = ["", false];
      choices.delete("Kind");
      render();
    }
    const element = byId(id);
    if (!element) return;
    element.tabIndex = -1;
    element.focus({preventScroll: true});
    element.scrollIntoView();
  }
  return html("a", {href: `#${id}`, onclick}, text);
}

const routeId = (listener, route) => idOf("route", listener, route);
const poolId = pool => idOf("pool", pool);
const routeLink = (listener, route) =>
  link(route, routeId(listener, route), routeId(listener, route));
const poolLink = pool => link(pool, poolId(pool), poolId(pool));
const backendLink = (pool, backend) => link(backend, idOf("backend", pool, backend), poolId(pool));
const commas = items => items.map((item, index) => [index > 0 && ", ", item]);

function chosen(label, options) {
  return options.includes(choices.get(label)) ? choices.get(label) : options[0];
}

function menu(label, options) {
  const value = chosen(label, options);
  const onchange = action(event => choices.set(label, event.target.value));
  return html("label", {class: "menu faint"}, label, html("select", {onchange, value},
    options.map(option => html("option", {key: option, value: option}, option))));
}

async function copyCommand({currentTarget: button}) {
  const code = button.previousSibling;
  try {
    await navigator.clipboard.writeText(code.textContent);
  } catch {
    // A page on plain HTTP has no navigator.clipboard, unless it is on loopback.
    getSelection().selectAllChildren(code);
    if (!document.execCommand("copy")) return;
  }
  button.classList.add("done");
  setTimeout(() => button.classList.remove("done"), 1500);
}

const command = text => html("div", {class: "command"},
  html("code", {}, text), html("button", {onclick: copyCommand}, "Copy"));

const isFiltered = () => byId("filter").value.trim() !== "" || byId("only-trouble").checked;

/** Returns a test of whether a row passes the filter, given its trouble and its words. */
function currentFilter() {
  const words = byId("filter").value.toLowerCase().split(/\s+/).filter(Boolean);
  const onlyTrouble = byId("only-trouble").checked;
  return (isInTrouble, wordsOfRow) => {
    if (onlyTrouble && !isInTrouble) return false;
    const text = words.length > 0 && wordsOfRow().join(" ").toLowerCase();
    return words.every(word => text.includes(word));
  };
}

/** Returns the first rows of a list, and a button for more. A row further down is kept if it is
 * open, has the focus or is what a link led to. */
function firstRows(list, rows, first) {
  const count = rowsShown.get(list) ?? first;
  const inUse = focused?.closest("[id]")?.id;
  const shown = rows.filter(({id}, index) =>
    index < count || id === target || id === inUse || opened.get(id));
  const onclick = action(() => rowsShown.set(list, count + MORE_ROWS));
  const hidden = rows.length - shown.length;
  return [shown, hidden > 0 &&
    html("button", {class: "more", onclick}, `Show more (${grouped.format(hidden)} hidden)`)];
}

/** A column is [heading, the content for a row, a class]. A row has an id. `detailsOf` gives what
 * goes under a row that is open. */
function table(columns, rows, detailsOf) {
  const headings = columns.map(([title, , kind = ""]) => html("th", {class: kind}, title));
  const cells = row => columns.map(([title, content, kind = ""]) =>
    html("td", {class: kind, "data-heading": title}, content(row)));
  const lines = rows.flatMap(row => [
    html("tr", {key: row.id, id: row.id, class: row.id === target ? "target" : ""}, cells(row)),
    detailsOf && opened.get(row.id) && html("tr", {key: `under ${row.id}`, class: "details"},
      html("td", {colspan: columns.length}, detailsOf(row))),
  ]);
  return html("table", {}, html("thead", {}, html("tr", {}, headings)), html("tbody", {}, lines));
}

/** Draws a series from zero to `peak` in a box of 100 by 20, with gaps where it is unknown. The
 * box has room for `length` values, and the newest is at its right edge. */
function curve(series, peak, length) {
  const runs = [[]];
  series.forEach((value, index) => {
    const x = 100 - 100 * (series.length - 1 - index) / (length - 1);
    if (Number.isFinite(value)) runs.at(-1).push([x, 19.5 - 18 * value / peak].map(digits));
    else runs.push([]);
  });
  const path = draw => runs.filter(run => run.length > 0).map(draw).join("");
  return [
    svg("path", {class: "area", d: path(run => `M${run.join(" ")}V20H${run[0][0]}Z`)}),
    svg("path", {class: "line", d: path(run => `M${run.join(" ")}h0`)}),
  ];
}

const peakOf = series => Math.max(...series.filter(Number.isFinite), 1e-9);
const drawing = (attributes, ...shapes) =>
  svg("svg", {viewBox: "0 0 100 20", preserveAspectRatio: "none", ...attributes}, shapes);
const sparkline = series => drawing({class: "spark", "aria-hidden": true},
  curve(series, peakOf(series), Math.max(series.length, RECENT)));
const trend = series => [amount(latest(series)), sparkline(series)];
const latencyTrend = series => [latency(lastKnown(series)), sparkline(series)];
