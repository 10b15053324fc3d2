// Histograms of durations, on a logarithmic axis. A bin is [from, to, count], with both ends in it.

/** Bins differ in width, so it is a bar's area that stands for its count. */
function layOutBins(bins) {
  const log = (ns) => Math.log(ns + 1);
  const [low, high] = [log(bins[0][0]), log(bins.at(-1)[1] + 1)];
  const margin = Math.max(0, 0.3 - (high - low)) / 2;
  const at = (ns) => (log(ns) - low + margin) / (high - low + 2 * margin);
  // The outer bins end at the least and the greatest duration, which can make them mere slivers.
  const least = Math.max(greatest(bins.map(([from, to]) => at(to + 1) - at(from))) / 2, 0.02);
  const bars = bins.map(([from, to, calls], index) => {
    const width = Math.max(at(to + 1) - at(from), least);
    const x = index === 0 ? at(to + 1) - width : at(from);
    return { from, to, calls, x, width, height: calls / width };
  });
  const tallest = greatest(bars.map((bar) => bar.height));
  const [left, right] = [Math.min(0, bars[0].x), Math.max(1, bars.at(-1).x + bars.at(-1).width)];
  const place = (x) => (x - left) / (right - left);
  const fitted = (bar) => ({ ...bar, x: place(bar.x), width: bar.width / (right - left), height: bar.height / tallest });
  return { bars: bars.map(fitted), at: (ns) => place(at(ns)) };
}

function sparkHistogram(bins) {
  const bar = ({ x, width, height }) => `M${100 * x} 20v${-Math.max(1.2, 20 * height)}h${100 * width}V20z`;
  return h('span.spark', {}, plot(100, 20, svg('path', { d: layOutBins(bins).bars.map(bar).join('') })));
}

/** `marks` are [label, ns]. */
function histogram(bins, marks) {
  const { bars, at } = layOutBins(bins);
  const [min, max, calls] = [bins[0][0], bins.at(-1)[1], sum(bins.map((bin) => bin[2]))];
  const whole = `${counted(calls, 'duration')} from ${duration(min)} to ${duration(max)}, on a logarithmic axis`;
  const readout = h('figcaption', { 'aria-live': 'polite' }, whole);
  let current = -1;
  const point = (index) => {
    current = index;
    columns.forEach((column, at) => column.classList.toggle('current', at === index));
    const bar = bars[index];
    replace(readout, bar ? `${duration(bar.from)} to ${duration(bar.to)}: ${count(bar.calls)} (${percent(bar.calls / calls)})` : whole);
  };
  const columns = bars.map(({ x, width, height }, index) => h('div.bin', {
    style: { left: along(x), width: along(width), '--height': along(height) },
    onpointerenter: () => point(index),
  }));
  const onkeydown = (event) => {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (!step) return;
    event.preventDefault();
    point(Math.max(0, Math.min(bars.length - 1, current + step)));
  };
  const apart = marks.filter(([, ns], index) => index === 0 || at(ns) - at(marks[index - 1][1]) > 0.06);
  const ticks = min === max ? [min] : [0, 1, 2, 3, 4].map((part) => (min + 1) * ((max + 1) / (min + 1)) ** (part / 4) - 1);
  const tick = (ns) => h('span', { style: { left: along(at(ns)) } }, duration(ns));
  return h('figure.histogram', {},
    h('div.bins', {
      tabindex: 0, role: 'application', 'aria-label': 'Histogram. The arrow keys read its bars.',
      onkeydown, onpointerleave: () => point(-1), onblur: () => point(-1),
    }, columns, apart.map(([label, ns]) => h('div.mark', { style: { left: along(at(ns)) } }, h('span', {}, label)))),
    h('div.axis', { 'aria-hidden': 'true' }, (at(max) - at(min) > 0.5 ? ticks : [ticks[ticks.length >> 1]]).map(tick)),
    readout);
}
