// The recent events, such as reloads with what they changed.

const FIRST_EVENTS = 12;
const FIRST_DETAILS = 8;
const EVENT_TONES = {warning: "warn", error: "bad"};

const isChange = ({kind}) => kind === "reload" || kind === "upgrade";
const isRefusal = ({level}) => level === "error";

/** The events, newest first, each with an id that stays the same as newer ones arrive. */
function identifiedEvents() {
  const repeats = new Map();
  return [...stats.events].reverse().map(event => {
    const id = idOf("event", event.time, event.message);
    repeats.set(id, (repeats.get(id) ?? 0) + 1);
    return {...event, id: `${id}/${repeats.get(id)}`};
  }).reverse();
}

function eventItem({id, time, level, message, details = []}) {
  const isLong = details.length > FIRST_DETAILS;
  const lines = isLong && !opened.get(id) ? details.slice(0, FIRST_DETAILS) : details;
  return html("li", {key: id, id, class: id === target ? "target" : ""},
    html("time", {class: "faint", datetime: time}, moment(new Date(time))),
    html("div", {},
      html("span", {class: EVENT_TONES[level] ?? ""}, message),
      lines.length > 0 && html("pre", {}, lines.map(line => `${line}\n`)),
      isLong && disclosure(id, `All ${details.length} lines`)));
}

function renderEvents() {
  const events = identifiedEvents();
  const kinds = ["all", ...new Set(events.map(it => it.kind).filter(Boolean).sort())];
  const kind = chosen("Kind", kinds);
  const listed = events.filter(it => kind === "all" || it.kind === kind);
  const [first, more] = firstRows("events", listed, FIRST_EVENTS);
  // The latest reload is listed, however much has happened since.
  const shown = new Set([...first, listed.find(isChange)]);
  update(byId("changes"), heading("Recent events", menu("Kind", kinds)),
    html("ol", {id: "events"}, listed.filter(it => shown.has(it)).map(eventItem)), more);
}
