// Numbers for axes and read-outs. Those in tables come ready-made.

const TIME_UNITS = [['ns', 1], ['us', 1e3], ['ms', 1e6], ['s', 1e9], ['min', 6e10], ['h', 3.6e12]];

const count = (number) => number.toLocaleString('en-US');
const counted = (number, noun, plural = `${noun}s`) => `${count(number)} ${number === 1 ? noun : plural}`;
const percent = (share) => `${(100 * share).toFixed(1)}%`;
/** A text that starts with a name, such as a file's, stays as it is. */
const capital = (text) => text.replace(/^[a-z](?=[a-z]*( |$))/, (letter) => letter.toUpperCase());

function duration(ns) {
  const [unit, size] = TIME_UNITS.find(([, size]) => ns / size < 999.5) ?? TIME_UNITS.at(-1);
  return `${size === 1 ? Math.round(ns) : (ns / size).toPrecision(3)} ${unit}`;
}

function bytes(number) {
  const power = [0, 1, 2, 3, 4].find((exponent) => number / 1000 ** exponent < 999.5) ?? 5;
  return `${power ? (number / 1000 ** power).toPrecision(3) : Math.round(number)} ${['B', 'kB', 'MB', 'GB', 'TB', 'PB'][power]}`;
}

/** A time in the unit that suits `end`, with the digits that tell times `step` apart. */
function instant(ns, end, step) {
  const [unit, size] = TIME_UNITS.slice(0, 4).findLast(([, size]) => size <= Math.max(end, 1));
  return `${(ns / size).toFixed(Math.max(0, Math.ceil(Math.log10(size / step) - 1e-9)))} ${unit}`;
}

/** The least of 1, 2, 5, 10, 20 and so on that is not below `least`. */
function roundUp(least) {
  const power = 10 ** Math.max(0, Math.floor(Math.log10(least)));
  return power * [1, 2, 5, 10].find((factor) => factor * power >= least);
}
