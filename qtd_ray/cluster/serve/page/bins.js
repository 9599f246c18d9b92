// Cutting the axis of a number, a date or a time into bins of equal width.

const MOST_BINS = 24;
const DAY = 86400e3;

const gcd = (a, b) => (b ? gcd(b, a % b) : a);

/** How many bins the `sorted` values of a column take, and the function that gives a value's bin. */
export function binning(column, sorted) {
  const place = column.isCalendar ? calendarPlace(column, sorted) : column.place;
  const places = sorted.map((value) => place(value));
  const [low, span] = [places[0], places.at(-1) - places[0]];
  // Values that come in steps get bins of whole steps, or some bins would hold more of them than others.
  const step = places.every(Number.isSafeInteger) ? places.reduce((found, each) => gcd(each - low, found), 0) : 0;
  const width = step ? step * Math.ceil((span / step + 1) / MOST_BINS) : span / MOST_BINS || 1;
  const bin = (value) => Math.min(MOST_BINS - 1, Math.floor((place(value) - low) / width));
  return { count: bin(sorted.at(-1)) + 1, bin };
}

/** Monthly dates count in months, whose lengths differ; a week or more counts in days, whose hours differ in traffic. */
function calendarPlace({ place }, sorted) {
  if (place(sorted.at(-1)) - place(sorted[0]) < 7 * DAY) return place;
  const day = (value) => Math.floor(place(value) / DAY);
  function month(value) {
    const date = new Date(place(value));
    return 12 * date.getUTCFullYear() + date.getUTCMonth();
  }
  return new Set(sorted.map(month)).size === new Set(sorted.map(day)).size ? month : day;
}
