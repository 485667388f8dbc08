// Where values lie on an axis.

/** @param {number} first @param {number} last */
const integers = (first, last) => Array.from({ length: last - first + 1 }, (_, index) => first + index);

/** @param {number} value */
const power = (value) => Math.floor(Math.log10(value));

/** @param {number} low @param {number} high */
function evenTicks(low, high) {
  const rough = (high - low) / 6;
  const step = [1, 2, 5].map((digit) => digit * 10 ** power(rough)).find((size) => size >= rough);
  const size = step ?? 10 ** (power(rough) + 1);
  return integers(Math.ceil(low / size), Math.floor(high / size)).map((index) => index * size);
}

/** @param {number} low @param {number} high */
function logTicks(low, high) {
  const digits = high / low > 300 ? [1] : high / low > 40 ? [1, 3] : [1, 2, 5];
  const every = Math.ceil(Math.log10(high / low) / 4);
  const powers = integers(power(low), power(high)).filter((exponent) => exponent % every === 0);
  const round = powers.flatMap((exponent) => digits.map((digit) => digit * 10 ** exponent));
  return round.filter((value) => value >= low && value <= high);
}

/**
 * An axis that holds all of `values`, by logarithm where they range widely and that spreads them better.
 * @param {number[]} values none negative
 */
export function scale(values) {
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const least = Math.min(...values.filter((value) => value > 0));
  const median = values.toSorted((a, b) => a - b)[values.length >> 1];
  const offCentre = (/** @type {number} */ place) => Math.abs(place - 0.5);
  const isLog =
    high > 8 * least &&
    (median <= least ||
      offCentre(Math.log(median / least) / Math.log(high / least)) < offCentre(median / high));
  // Zero lies a step below the least positive value.
  const bend = (/** @type {number} */ value) => (isLog ? Math.log(Math.max(value, least / 2)) : value);
  const [from, span] = [bend(low), bend(high) - bend(low)];
  return {
    low,
    high,
    /** From 0 at `low` to 1 at `high`. @param {number} value */
    place: (value) => (span > 0 ? (bend(value) - from) / span : 0.5),
    /** A few round values. */
    ticks: () => (span > 0 ? (isLog ? logTicks(least, high) : evenTicks(low, high)) : [low]),
  };
}
