// Cutting the axis of a number, a date or a time into bins of equal width.

const MOST_BINS = 24;

const gcd = (a, b) => (b ? gcd(b, a % b) : a);

/** How many bins the `sorted` values of a column take, and the function that gives a value's bin. */
export function binning(column, sorted) {
  const place = isMonthly(column, sorted) ? (value) => 12 * value.slice(0, 4) + Number(value.slice(5, 7)) : column.place;
  const places = sorted.map((value) => place(value));
  const [low, span] = [places[0], places.at(-1) - places[0]];
  // Values that come in steps get bins of whole steps, or some bins would hold more of them than others.
  const step = places.every(Number.isInteger) ? places.reduce((found, each) => gcd(each - low, found), 0) : 0;
  const width = step ? step * Math.ceil((span / step + 1) / MOST_BINS) : span / MOST_BINS || 1;
  const bin = (value) => Math.min(MOST_BINS - 1, Math.floor((place(value) - low) / width));
  return { count: bin(sorted.at(-1)) + 1, bin };
}

/** Months differ in length, so their first days are evenly spaced only when counted in months. */
const isMonthly = (column, values) => column.isCalendar && values.every((value) => /^.{8}01($|T00:00:00)/.test(value));
