// The colours of stall reasons, and the bars that are split by them.

const STALL_COLOURS = 7;
const reasonColours = new Map();
const reasonColour = (reason) => reasonColours.get(reason) ?? 'var(--other)';

/** Also gives each reason its colour, for the bars that are drawn later. */
function stallLegend(group) {
  let stalls = 0;
  const entries = group.items.map(([reason, meaning, isStall]) => {
    if (isStall && stalls < STALL_COLOURS) reasonColours.set(reason, `var(--stall-${stalls++})`);
    if (!isStall && reason !== 'unknown') reasonColours.set(reason, 'var(--running)');
    return reasonColours.has(reason) && h('li', { title: meaning }, swatch(reasonColour(reason)), reason);
  });
  const hasOthers = entries.includes(false);
  return h('ul.legend', { 'aria-label': 'Stall reasons' }, entries, hasOthers && h('li', {}, swatch('var(--other)'), 'others'));
}

/** `reasons` has the samples of each, the commonest first. */
function stallBar(length, reasons) {
  const entries = Object.entries(reasons);
  const total = sum(entries.map(([, samples]) => samples));
  const words = entries.map(([reason, samples]) => `${reason} ${percent(samples / total)}`).join(', ');
  const piece = ([reason, samples]) => h('i', { style: { flex: samples / total, background: reasonColour(reason) } });
  return h('span.bar.stacked', { role: 'img', 'aria-label': words, title: words, style: { width: along(length) } }, entries.map(piece));
}
