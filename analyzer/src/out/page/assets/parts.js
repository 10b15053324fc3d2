// The parts of a section: prose, tables of several groups, and panels of which one is shown.

/** More groups than this are chosen from a list. */
const STACKED_GROUPS = 4;
/** Tables of blocks with no more columns than this stand side by side. */
const NARROW_COLUMNS = 5;

const isTable = (part, key) => part.is.type === 'table' && (key === undefined || part.is.key === key);

function prose({ items, cut }) {
  return h('div.prose', {}, items.map((text) => h('p', {}, linked(capital(text.replace(/^- /, ''))))), cutNote(cut, 'line'));
}

function picker(label, options, choose) {
  const select = h('select', { onchange: () => choose(select.selectedIndex) }, options.map((text) => h('option', {}, text)));
  return h('label.picker', {}, h('span', {}, label), select);
}

// Each of these gives an element, and a `filter` that takes words and returns how many rows match.
// Its `find` takes a table's key and a row's name, and returns a function that shows that row.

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
  const find = (table, name) => {
    const at = table === key ? grids.findIndex((grid) => grid.find(name)) : -1;
    return at >= 0 && (() => {
      const select = shown.querySelector('.picker select');
      if (select) Object.assign(select, { selectedIndex: at }).dispatchEvent(new Event('change'));
      grids[at].reveal(grids[at].find(name));
    });
  };
  return { element, filter, find };
}

/** A search covers every panel, and turns to the first that has a match if the present one has none. */
function panelsView({ items, cut }) {
  // The listings are what most readers come for.
  const rank = (part) => (part.is.type === 'prose' ? 0 : isTable(part, 'source') || isTable(part, 'code') ? 1 : 2);
  const views = [];
  const viewOf = (at) => (views[at] ??= partsView({ ...items[at], items: items[at].items.toSorted((a, b) => rank(a) - rank(b)) }));
  let words = [];
  const isNamed = ({ is: { name } }) => words.length > 0 && hasAll(`${textOf(name)} ${name?.name ?? ''} ${name?.id ?? ''}`.toLowerCase(), words);
  const filterOne = (at) => viewOf(at).filter(isNamed(items[at]) ? [] : words);
  const shown = h('div.panel');
  const choose = (at) => {
    replace(shown, viewOf(at).element);
    return filterOne(at);
  };
  const chooser = picker('Inside', items.map((panel) => textOf(panel.is.name)), choose);
  const select = chooser.querySelector('select');
  const filter = (wanted) => {
    words = wanted;
    if (!items.length) return 0;
    const numbers = words.length ? items.map((_, at) => filterOne(at)) : [];
    // A listing quotes the lines around its kernel too, so a match that ran counts for more.
    const worth = numbers.map((number, at) => (number ? 1 + Boolean(viewOf(at).element.querySelector('.listing tr.ran')) : 0));
    if (worth[select.selectedIndex] < greatest(worth)) select.selectedIndex = worth.indexOf(greatest(worth));
    const here = choose(select.selectedIndex);
    return words.length ? sum(numbers) : here;
  };
  return { element: h('div.panels', {}, chooser, shown, cutNote(cut, 'kernel')), filter };
}

function partsView({ items, cut }) {
  // The legend's colours must be settled before any bar is drawn.
  const legends = items.filter((part) => isTable(part, 'legend')).flatMap((part) => part.items).map(stallLegend);
  const views = items.filter((part) => !isTable(part, 'legend') && part.is.type !== 'fields').map((part) => {
    if (part.is.type === 'prose') return { element: prose(part), filter: () => 0 };
    return part.is.type === 'panels' ? panelsView(part) : tableView(part);
  });
  const element = h('div.parts', {}, views.map((view) => view.element), cutNote(cut, 'part'));
  const firstTable = views.find((view) => view.element.matches('.table'));
  firstTable?.element.after(...legends);
  return {
    element,
    filter: (words) => sum(views.map((view) => view.filter(words))),
    find: (table, name) => views.map((view) => view.find?.(table, name)).find(Boolean),
  };
}

/** A section's parts, with a box that searches their tables. */
function searchable(section, title) {
  const view = partsView(section);
  const rows = view.filter([]);
  const search = searchBox(title, view.filter, (found) => (found ? `${counted(found, 'row')} found` : 'No row matches'));
  const reveal = (table, name) => {
    const show = view.find(table, name);
    if (!show) return false;
    search.set('');
    show();
    return true;
  };
  return { body: view.element, tools: rows > 1 && search.elements, reveal, has: (table, name) => Boolean(view.find(table, name)) };
}
