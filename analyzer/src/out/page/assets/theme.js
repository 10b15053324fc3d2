// The light and the dark theme, and their colours for what is drawn on a canvas.

const THEME_KEY = 'gprec-theme';
const systemIsDark = matchMedia('(prefers-color-scheme: dark)');
const themeListeners = new Set();
const resolvedColours = new Map();

/** Returns the present value of one of the style sheet's colours. */
function colour(name) {
  if (!resolvedColours.has(name)) {
    const probe = document.body.appendChild(h('i', { style: { color: `var(--${name})` } }));
    resolvedColours.set(name, getComputedStyle(probe).color);
    probe.remove();
  }
  return resolvedColours.get(name);
}

function themeChanged() {
  resolvedColours.clear();
  themeListeners.forEach((listener) => listener());
}

/** A browser may refuse a page its storage. The theme then lasts until the page is closed. */
function withStorage(use) {
  try {
    return use(localStorage);
  } catch {
    return null;
  }
}

function themeButton() {
  const { dataset } = document.documentElement;
  const stored = withStorage((storage) => storage.getItem(THEME_KEY));
  if (stored === 'light' || stored === 'dark') dataset.theme = stored;
  const other = () => ((dataset.theme ?? (systemIsDark.matches ? 'dark' : 'light')) === 'dark' ? 'light' : 'dark');
  const label = () => replace(toggle, `◐ ${capital(other())}`, h('span', {}, ' theme'));
  const toggle = button('', () => {
    dataset.theme = other();
    withStorage((storage) => storage.setItem(THEME_KEY, dataset.theme));
    themeChanged();
  }, { class: 'theme' });
  themeListeners.add(label);
  systemIsDark.addEventListener('change', themeChanged);
  return label();
}
