// Numbers, times and commands as people read them. An unknown number is NaN, and shows as a dash.

const known = format => value => (Number.isFinite(value) ? format(value) : "–");
const digits = value => String(Number(value.toPrecision(3)));
const compact = new Intl.NumberFormat("en", {notation: "compact", maximumSignificantDigits: 3});
const grouped = new Intl.NumberFormat("en");
const amount = known(value => compact.format(value));
const percent = known(value => `${(100 * value).toFixed(value > 0 && value < 0.01 ? 2 : 1)}%`);
const latency = known(value => (value < 1 ? `${digits(1000 * value)} ms` : `${digits(value)} s`));
const plural = (count, noun) => `${grouped.format(count)} ${noun}${count === 1 ? "" : "s"}`;
const dotted = (...parts) => parts.filter(Boolean).join(" · ");

/** A share for a headline. It never rounds some to none, or most to all. */
function roughly(share) {
  if (share < 0.0001) return "under 0.01%";
  return `${share < 1 ? Math.min(Number((100 * share).toPrecision(2)), 99) : 100}%`;
}

function age(seconds) {
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "m"]].find(([each]) => seconds >= 2 * each)
    ?? [1, "s"];
  return Math.floor(seconds / size) + unit;
}

const timeFormat = new Intl.DateTimeFormat([], {timeStyle: "medium"});
const dateFormat = new Intl.DateTimeFormat([], {dateStyle: "medium", timeStyle: "medium"});
const isToday = date => date.toDateString() === new Date().toDateString();
const moment = date => (isToday(date) ? timeFormat : dateFormat).format(date);

/** Quotes a word for a POSIX shell. Control and invisible characters become octal escapes, since a
 * terminal acts on them as they are pasted, whatever the quotes. */
function shellWord(word) {
  if (/^[\w./][\w./:@+,-]*$/.test(word)) return word;
  if (!/\p{C}/u.test(word)) return `'${word.replaceAll("'", "'\\''")}'`;
  const octal = byte => `\\${byte.toString(8).padStart(3, "0")}`;
  const escaped = character => Array.from(new TextEncoder().encode(character), octal).join("");
  return `$'${word.replace(/[\p{C}'\\!]/gu, escaped)}'`;
}

/** The command that shows requests as they end. An option without a value is left out. */
function tailCommand(options) {
  const words = Object.entries(options).filter(([, value]) => value)
    .map(([name, value]) => `--${name} ${shellWord(String(value))}`);
  return ["evenkeel tail", ...words].join(" ");
}
