// The parts of a section: prose, tables of several groups, and panels of which one is shown.

/** More groups than this are chosen from a list. */
const STACKED_GROUPS = 4;
/** Tables of blocks with no more columns than this stand side by side. */
const NARROW_COLUMNS = 5;

const isTable = (part, key) => part.is.type === 'table' && (key === undefined || part.is.key === key);

function prose({ items, cut }) {
  return h('div.prose', {}, items.map((text) => h('p', {}, sentence(capital(text)))), cutNote(cut, 'line'));
}

function picker(label, options, choose) {
  const select = h('select', { onchange: () => choose(select.selectedIndex) }, options.map((text) => h('option', {}, text)));
  return h('label.picker', {}, h('span', {}, label), select);
}

// Each of these gives an element, and a `filter` that takes words and returns how many rows match.

function tableView({ is: { key }, items, cut }) {
  const grids = items.map((group) => new Grid(key, group));
  // Stalls are shares of a whole kernel, and are drawn against its hottest line in any file.
  const scale = greatest(grids.map((grid) => grid.hottest));
  for (const grid of grids) {
    if (scale > 0 && (!grid.isListing || grid.all.some((column) => column.kind === 'reasons'))) grid.scale = scale;
  }
  if (key === 'source') grids.sort((a, b) => b.hottest - a.hottest);
  const isNarrow = grids.every((grid) => !grid.isListing && grid.columns.length <= NARROW_COLUMNS) && ['blocks', 'mix'].includes(key);
  const shown = h('div.groups');
  const element = h('div.table', { class: isNarrow ? 'narrow' : null }, shown, cutNote(cut, 'table'));
  const filter = (words) => {
    const numbers = grids.map((grid) => grid.filter(words));
    const found = grids.filter((_, at) => numbers[at] > 0 || !words.length);
    element.hidden = !found.length && !cut;
    if (found.length <= (key === 'counters' ? 1 : STACKED_GROUPS)) {
      replace(shown, found.map((grid) => grid.element()));
    } else {
      const chosen = h('div.chosen', {}, found[0].element());
      const choose = (at) => replace(chosen, found[at].element());
      replace(shown, picker(`One of ${count(found.length)}`, found.map((grid) => grid.title), choose), chosen);
    }
    return sum(numbers);
  };
  return { element, filter };
}

function panelsView({ items, cut }) {
  const shown = h('div.panel');
  let [words, view] = [[], null];
  const choose = (at) => {
    // The listings are what most readers come for.
    const rank = (part) => (part.is.type === 'prose' ? 0 : isTable(part, 'source') || isTable(part, 'code') ? 1 : 2);
    view = partsView({ ...items[at], items: [...items[at].items].sort((a, b) => rank(a) - rank(b)) });
    view.filter(words);
    replace(shown, view.element);
  };
  if (items.length) choose(0);
  const names = items.map((panel) => textOf(panel.is.name));
  return {
    element: h('div.panels', {}, picker('Inside', names, choose), shown, cutNote(cut, 'kernel')),
    filter: (wanted) => view?.filter(words = wanted) ?? 0,
  };
}

function partsView({ items, cut }) {
  // The legend's colours must be settled before any bar is drawn.
  const legend = items.filter((part) => isTable(part, 'legend')).flatMap((part) => part.items).map(stallLegend);
  const views = items.filter((part) => !isTable(part, 'legend')).map((part) => {
    if (part.is.type === 'prose') return { element: prose(part), filter: () => 0 };
    return part.is.type === 'panels' ? panelsView(part) : tableView(part);
  });
  const element = h('div.parts', {}, views.map((view) => view.element), cutNote(cut, 'part'));
  const firstTable = views.find((view) => view.element.matches('.table'));
  firstTable?.element.after(...legend);
  return { element, filter: (words) => sum(views.map((view) => view.filter(words))) };
}

/** A section's parts, with a box that searches their tables. */
function searchable(section, title) {
  const view = partsView(section);
  const rows = view.filter([]);
  const status = h('span.matches', { role: 'status' });
  const search = () => {
    const words = input.value.toLowerCase().split(/\s+/).filter(Boolean);
    const found = view.filter(words);
    replace(status, words.length > 0 && (found ? `${counted(found, 'row')} found` : 'No row matches'));
  };
  const input = h('input', { type: 'search', placeholder: 'Search', 'aria-label': `Search ${title}`, spellcheck: 'false', oninput: search });
  return { body: view.element, tools: rows > 1 && [status, input] };
}
