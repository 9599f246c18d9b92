// What the page knows of each type of column: how its values are written, and where they lie on an axis.

const TICKS_PER_SECOND = { s: 1, ms: 1e3, us: 1e6, ns: 1e9 };

const alphabetically = new Intl.Collator("en", { numeric: true }).compare;

export const count = (number) => number.toLocaleString("en");

export function percent(share) {
  if (share > 0 && share < 0.0005) return "<0.1%";
  if (share < 1 - 1e-9 && share >= 0.995) return ">99%";
  return `${(100 * share).toFixed(share > 0 && share < 0.095 ? 1 : 0)}%`;
}

/** Milliseconds since 1970 on the column's own clocks, whatever the browser's zone is. */
const wallClock = (value) => Date.parse(`${value.slice(0, 10)}T${value.slice(11, 23).split(/[-+Z]/)[0] || "00:00"}Z`);
const trimmedTime = (value) => value.replace("T", " ").replace(/\.0+(?!\d)/, "");

/** Seconds as h:mm:ss, which is how CSV files and conditions have them. */
function duration(value) {
  const [whole, fraction] = Math.abs(value)
    .toFixed(Math.abs(value) < 1e6 ? 9 : 6)
    .split(".");
  const sixty = (number) => String(Math.floor(number) % 60).padStart(2, "0");
  const rest = `.${fraction}`.replace(/\.?0*$/, "");
  return `${value < 0 ? "-" : ""}${Math.floor(whole / 3600)}:${sixty(whole / 60)}:${sixty(whole)}${rest}`;
}

const briefDuration = (value) => duration(Math.abs(value) < 60 ? value : Math.round(value));

/** JSON has no infinity, so replies spell it as a number that is too large. */
const number = (value) => String(value).replace(/^(-?)2e308$/, "$1Infinity");

/** A number to five digits, or with all of those before its point. */
const briefNumber = (value) => String(value).match(/^-?\d{6,}/)?.[0] ?? String(Number(Number(value).toPrecision(5)));

/** `write` gives a value in full and `brief` for an axis; `place` gives a number in its order. */
const FAMILIES = [
  {
    types: /^(u?int|float|double|halffloat|decimal)/,
    alignsRight: true,
    write: number,
    brief: briefNumber,
    place: Number,
  },
  { types: /^date/, isCalendar: true, write: String, place: wallClock },
  {
    types: /^timestamp/,
    isCalendar: true,
    write: trimmedTime,
    brief: (value) => trimmedTime(value).slice(0, 16),
    place: wallClock,
  },
  {
    types: /^time/,
    write: trimmedTime,
    brief: (value) => value.slice(0, 8),
    place: (value) => wallClock(`1970-01-01T${value}`),
  },
  { types: /^duration/, alignsRight: true, write: duration, brief: briefDuration, place: Number },
  { types: /list</, write: (value) => `[${value.join(", ")}]` },
  { types: /^/, write: String },
];

/** The family of dates or times that are held as digits, in a format such as MMDDYY or hmm. */
function digitsFamily(format) {
  const padded = format.replace(/^(.)\1?/, "$1$1");
  function place(value) {
    const digits = String(Number(value)).padStart(padded.length, "0");
    const part = (letter, otherwise) =>
      padded.includes(letter) ? digits.slice(padded.indexOf(letter), padded.lastIndexOf(letter) + 1) : otherwise;
    const year = part("Y", "1970").replace(/^..$/, (short) => (short < 50 ? "20" : "19") + short);
    const time = [..."hms"].map((letter) => part(letter, "00")).join(":");
    return Date.parse(`${year}-${part("M", "01")}-${part("D", "01")}T${time}Z`);
  }
  return { isCalendar: format.includes("M"), write: String, place };
}

/** A column of /schema, with its family's ways. Its `of(row)` is a value in the unit that /schema and conditions use. */
export function typed(column) {
  const type = column.type.replace(/^dictionary<values=/, "");
  const isDigits = /^[YMDhms]+$/.test(column.kind);
  const family = isDigits ? digitsFamily(column.kind) : FAMILIES.find(({ types }) => types.test(type));
  const ticks = TICKS_PER_SECOND[type.match(/^duration\[(\w+)/)?.[1]];
  const of = (row) => (ticks && row[column.name] !== null ? row[column.name] / ticks : row[column.name]);
  const hasOwnOrder = type.endsWith("ordered=1>");
  const listed = column.categories ?? [];
  const categories = hasOwnOrder ? listed : family.place ? inOrder(family, listed) : listed.toSorted(alphabetically);
  return { ...column, brief: family.write, ...family, of, categories, isOrdered: hasOwnOrder || Boolean(family.place) };
}

/** The values from the least, without null and placeholders such as the date 99999999. */
export function inOrder({ place }, values) {
  const placed = values.filter((value) => value !== null).map((value) => [place(value), value]);
  const known = placed.filter(([at]) => !Number.isNaN(at));
  return known.sort(([a], [b]) => a - b || 0).map(([, value]) => value);
}

/** A category or null, by a name that can be seen. */
export const label = (column, value) => (value === null ? "(empty)" : column.write(value).replace(/^\s*$/, '"$&"'));
