// What floats over the page: the read-out beside a chart's cursor, and messages.

const tip = h('div.tip', { 'aria-live': 'polite' });
const toast = h('div.toast', { role: 'status' });

/** Shows a title and lines of detail near a point of the window. */
function showTip(x, y, [title, ...details]) {
  replace(tip, h('b', {}, title), details.filter(Boolean).map((detail) => [' ', h('span', {}, detail)]));
  restyle(tip, { left: '0', top: '0' });
  const { width, height } = tip.getBoundingClientRect();
  const left = clamp(x + 12, 4, document.documentElement.clientWidth - width - 4);
  restyle(tip, { left: `${left}px`, top: `${y + 18 + height > innerHeight ? y - height - 14 : y + 18}px` });
}

const hideTip = () => replace(tip);

function announce(text) {
  replace(toast, text && [h('span', {}, sentence(text)), button('Close', () => announce(''))]);
}

const swatch = (colour) => h('i.swatch', { style: { background: colour } });

/** An entry is a colour of the style sheet, or a class for a pattern, and its label. */
function legend(entries) {
  const key = (name) => (name.startsWith('.') ? h(`i.swatch${name}`) : swatch(`var(--${name})`));
  return h('ul.legend', {}, entries.filter(Boolean).map(([name, label]) => h('li', {}, key(name), label)));
}
