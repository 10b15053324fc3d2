// Puts the page together. A node of its data is { is, items, cut }: what it is, what it holds, and
// how many more items were left out.

/** In the page's order: each section's title, and the command that has all of it. */
const SECTIONS = new Map([
  ['overview', ['Verdict']],
  ['steps', ['Steps', 'ganalyze steps']],
  ['timeline', ['Timeline', 'ganalyze export --to perfetto']],
  ['ranks', ['Ranks']],
  ['flame', ['Flame graph', 'ganalyze stacks --full']],
  ['lines', ['Lines', 'ganalyze stacks --format json']],
  ['operators', ['Operators', 'ganalyze stacks --format json']],
  ['kernels', ['Kernels']],
  ['blocks', ['Block counts', 'ganalyze blocks --full']],
  ['stalls', ['Stalls', 'ganalyze stalls --format json']],
  ['counters', ['Counters', 'ganalyze counters --format json']],
  ['memory', ['Memory', 'ganalyze memory']],
  ['metrics', ['Metrics']],
  ['api', ['API functions']],
  ['transfers', ['Transfers']],
  ['batches', ['Command buffers']],
  ['ranges', ['Ranges']],
  ['devices', ['Devices']],
]);

/** These stay as they are when the reader selects a part of the run. */
const OF_THE_WHOLE_RUN = ['overview', 'steps', 'timeline', 'blocks', 'stalls', 'counters'];

const titleOf = (key) => SECTIONS.get(key)?.[0] ?? key.replace(/^./, capital);
const byKey = (sections) => new Map(sections.map((section) => [section.is.key, section]));

/** The chart comes first, and the table of the steady steps starts closed. */
function stepsView(section, chart) {
  const parts = (is) => ({ items: section?.items.filter(is) ?? [], cut: 0 });
  const [words, table] = [parts((part) => !isTable(part)), parts((part) => isTable(part))].map(partsView);
  const rows = table.filter([]);
  return {
    tools: page.steps?.tools,
    body: h('div.parts', {},
      page.steps?.element,
      chart?.tooMany && h('p.hint', {}, sentence('The job has too many steps to draw. Choose a part of it with `--start` and `--end`, or with `--rank`.')),
      h('div.notes', {}, words.element, rows > 0 && h('details', {}, h('summary', {}, 'The spread of the steady steps'), table.element))),
  };
}

/** The report's sentence about the straggler stands above the picture, and its tables below. */
function ranksView(section) {
  const view = searchable(section ?? { items: [], cut: 0 }, 'Ranks');
  const opening = view.body.querySelector(':scope > .prose');
  if (opening && page.ranks?.isTooShort) replace(opening, 'The selection has too few collectives to name a straggler.');
  if (page.ranks) view.body.insertBefore(page.ranks.element, opening ? opening.nextSibling : view.body.firstChild);
  return view;
}

/** Returns { body, tools }, or nothing if there is nothing to show. */
function viewOf(key, sections, charts) {
  const section = sections.get(key);
  switch (key) {
    case 'overview':
      return verdictView(sections);
    case 'findings':
      return null;
    case 'steps':
      return (section || charts.steps) && stepsView(section, charts.steps);
    case 'timeline':
      return page.timeline;
    case 'ranks':
      return (section || page.ranks) && ranksView(section);
    case 'flame':
      return page.flame;
    default:
      return section && searchable(section, titleOf(key));
  }
}

/** `part` names the part of the run that the view is of, unless that is all of it. */
function fillSection(element, view, part) {
  page.views.set(element.id, view);
  return replace(element,
    h('div.head', {}, h('h2', {}, titleOf(element.id), part && h('span.part', {}, part)), h('div.tools', {}, view?.tools)),
    view?.body ?? h('p.hint', {}, 'Nothing of this kind starts in the selected time.'));
}

/** Makes the charts that a selection changes. */
async function makePartCharts(packed) {
  const [ranks, flame] = await Promise.all([packed.ranks, packed.flame].map(unpack));
  page.ranks = ranks && new RankMap(ranks);
  page.flame = flame && MEASURES.some(([key]) => flame[key].some(Boolean)) ? new FlameGraph(flame) : null;
  return { ranks, flame };
}

/** Fills the sections in place with the server's data for a part of the run, or with null with the page's own. */
async function showTables(part, name) {
  const { sections, charts } = part ?? page.data;
  await makePartCharts(charts);
  for (const element of document.querySelectorAll('section')) {
    if (!OF_THE_WHOLE_RUN.includes(element.id)) fillSection(element, viewOf(element.id, byKey(sections), {}), name);
  }
}

function masthead(about) {
  const facts = [
    about.traces > 1 ? `${about.trace} and ${counted(about.traces - 1, 'other trace')}` : about.command && about.trace,
    about.host,
    about.started?.replace('T', ' ').replace('Z', ' UTC'),
  ];
  return h('header', {},
    h('h1', { title: about.command }, about.command || about.trace),
    h('p', {}, facts.filter(Boolean).map((fact) => [h('span.fact', {}, fact), ' '])));
}

function navigation(elements, theme) {
  const links = elements.map(({ id }) => h('a', { href: `#${id}` }, titleOf(id)));
  const follow = () => {
    // The last sections cannot reach the top of the window.
    const isAtEnd = scrollY > 0 && scrollY + innerHeight >= document.body.scrollHeight - 2;
    const current = isAtEnd ? document.querySelector('section:target') ?? elements.at(-1) : sectionInView(elements);
    links.forEach((own, at) => { own.ariaCurrent = elements[at] === current ? 'location' : null; });
  };
  for (const event of ['scroll', 'hashchange']) addEventListener(event, follow, { passive: true });
  requestAnimationFrame(follow);
  const logo = plot(16, 16, svg('path', { d: 'M1 2h9v3H1zm3 4.5h11v3H4zM2 11h6v3H2z' }));
  return h('nav', { 'aria-label': 'Sections' }, h('div.brand', {}, logo, h('span', {}, 'gprec')), h('div.links', {}, links), theme);
}

function footer(keys, sections, charts) {
  const isCut = (node) => (node?.cut > 0 && !(node.is && isCutByTop(node))) || node?.items?.some(isCut);
  const entry = (key) => h('li', {}, h('a', { href: `#${key}` }, titleOf(key)), ': ', h('code', {}, SECTIONS.get(key)?.[1] ?? 'ganalyze report --format json'), ' has the rest.');
  const cut = keys.filter((key) => isCut(sections.get(key)) || isCut(charts[key]));
  return h('footer', {},
    cut.length > 0 && h('div.cuts', {}, h('p', {}, 'This page stays under 2 MB, and leaves out parts of these sections.'), h('ul', {}, cut.map(entry))),
    h('p', {}, `Made by ganalyze ${page.about.version}. Names over 2,000 bytes lose their middle. Press `, h('kbd', {}, '/'), ' to search.'));
}

async function start(data) {
  const { about, charts: packed } = data;
  Object.assign(page, { about, data });
  const [theme, sections] = [themeButton(), byKey(data.sections)];
  const [steps, timeline, gauges, ...details] = await Promise.all([packed.steps, packed.timeline, packed.gauges, ...packed.details ?? []].map(unpack));
  page.steps = steps?.runs.length ? new StepChart(steps) : null;
  page.timeline = timeline && new Timeline(timeline, details, gauges);
  if (!page.timeline?.rows.length) page.timeline = null;
  const charts = { steps, timeline, ...await makePartCharts(packed) };

  const views = [...new Set([...SECTIONS.keys(), ...sections.keys()])].map((key) => [key, viewOf(key, sections, charts)]).filter(([, view]) => view);
  const elements = views.map(([key, view]) => fillSection(h('section', { id: key, 'aria-label': titleOf(key) }), view));
  document.title = `${about.trace} – gprec`;
  const main = h('main', {}, masthead(about), elements, footer(views.map(([key]) => key), sections, charts));
  document.body.append(navigation(elements, theme), main, selectionBar, toast, tip);
  searchOnSlash();
  addEventListener('scroll', () => document.activeElement.role === 'application' || hideTip(), { passive: true });
  addEventListener('wheel', hideTip, { passive: true });
  document.querySelector(`section[id="${CSS.escape(location.hash.slice(1))}"]`)?.scrollIntoView();
}

await start(JSON.parse(document.getElementById('data').textContent));
