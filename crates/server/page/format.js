// Numbers, times and names as text. A time is a date and time in UTC, or a slice number.

const LONGEST_LABEL = 26;
const figures = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });

/** @param {number} value */
export const number = (value) => figures.format(value);

/** @param {number} value @param {Metric} metric */
export const amount = (value, { unit }) => (unit ? `${number(value)} ${unit}` : number(value));

/** @param {string} title @param {Metric} metric */
export const withUnit = (title, { unit }) => (unit ? `${title} (${unit})` : title);

/** @param {number} size @param {string} noun */
export const count = (size, noun) => `${size.toLocaleString("en")} ${noun}${size === 1 ? "" : "s"}`;

/** @param {number} share */
export const percent = (share) => `${(100 * share).toFixed(1)}%`;

/** @param {string} text */
export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1).replace(/\.?$/, ".");

/** @param {string} time */
export const isDate = (time) => time.includes("T");

/** @param {string} time */
export const timeValue = (time) => (isDate(time) ? Date.parse(time) : Number(time));

/** @param {string} time */
export const moment = (time) =>
  isDate(time) ? `${time.slice(0, 10)} ${time.slice(11, 16)} UTC` : `slice ${time}`;

/** @param {number} milliseconds */
export function duration(milliseconds) {
  const seconds = Math.max(0, milliseconds / 1000);
  if (seconds < 90) return `${Math.floor(seconds)} s`;
  if (seconds < 90 * 60) return `${Math.round(seconds / 60)} min`;
  if (seconds < 48 * 3600) return `${Math.round(seconds / 3600)} h`;
  return count(Math.round(seconds / 86_400), "day");
}

/** @param {string} from @param {string} to */
export function between(from, to) {
  const length = timeValue(to) - timeValue(from);
  return isDate(from) ? duration(length) : count(length, "slice");
}

/** @param {string} time @param {Model} model */
export const ago = (time, { present }) =>
  present && isDate(time) ? `${between(time, present)} ago` : `at ${moment(time)}`;

/**
 * Labels that are short where they can be, and always differ where the names do.
 * @param {string[]} names
 */
export function labels(names) {
  const distinct = new Set(names).size;
  if (distinct < 2 || names.every((name) => name.length <= LONGEST_LABEL)) return names;
  const words = names.map((name) => name.match(/[\p{L}\p{N}]+[^\p{L}\p{N}]*|[^\p{L}\p{N}]+/gu) ?? []);
  /** Whether all have one word at this place, and more besides. @param {number} place @param {number} taken */
  const shared = (place, taken) =>
    words.every((all) => all.length > taken + 1 && all.at(place) === words[0].at(place));
  let [head, tail] = [0, 0];
  while (shared(head, head)) head++;
  while (shared(-1 - tail, head + tail)) tail++;
  const own = words.map((all) => [
    ...(head ? "…" : ""),
    ...all.slice(head, all.length - tail).join(""),
    ...(tail ? "…" : ""),
  ]);
  /** @param {number} kept letters from the start; the rest are from the end */
  const cut = (kept) =>
    own.map((all) =>
      (all.length > LONGEST_LABEL ? all.toSpliced(kept, all.length - LONGEST_LABEL, "…") : all).join(""),
    );
  const tried = [LONGEST_LABEL / 2, LONGEST_LABEL, 0].map(cut);
  return tried.find((all) => new Set(all).size === distinct) ?? own.map((all) => all.join(""));
}

/**
 * A table as the commands write it: a text that a spreadsheet would run goes behind an apostrophe.
 * @param {(string | number)[][]} rows
 */
export function csv(rows) {
  /** @param {string | number} value */
  const field = (value) => {
    const text =
      /^'*[=+\-@\t\r]/.test(`${value}`) && !Number.isFinite(Number(value)) ? `'${value}` : `${value}`;
    return /[,;\t"\n\r]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
  };
  return rows.map((row) => `${row.map(field).join(",")}\n`).join("");
}
