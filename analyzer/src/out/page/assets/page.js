// Puts the page together. A node of its data is { is, items, cut }: what it is, what it holds, and
// how many more items were left out.

/** In the page's order: each section's title, and the command that has all of it. */
const SECTIONS = new Map([
  ['overview', ['Overview']],
  ['timeline', ['Timeline']],
  ['findings', ['Findings']],
  ['steps', ['Steps', 'ganalyze steps']],
  ['ranks', ['Ranks']],
  ['lines', ['Lines', 'ganalyze stacks --format json']],
  ['operators', ['Operators', 'ganalyze stacks --format json']],
  ['tree', ['Call tree', 'ganalyze stacks --full']],
  ['kernels', ['Kernels']],
  ['blocks', ['Block counts', 'ganalyze blocks --full']],
  ['stalls', ['Stalls', 'ganalyze stalls --format json']],
  ['counters', ['Counters', 'ganalyze counters --format json']],
  ['api', ['API functions']],
  ['transfers', ['Transfers']],
  ['batches', ['Command buffers']],
  ['ranges', ['Ranges']],
  ['devices', ['Devices']],
]);

const titleOf = (key) => SECTIONS.get(key)?.[0] ?? key.replace(/^./, capital);

function contentOf(section, sections, about) {
  switch (section.is.key) {
    case 'overview':
      return { body: overview(sections, about) };
    case 'findings':
      return findings(section);
    case 'timeline':
      return {
        body: new Timeline(section, about).element,
        tools: about.perfetto_ui
          ? [h('a', { href: TIMELINE_FILE, download: '' }, 'Download'), perfettoButton('Open in Perfetto', about, '')]
          : h('span.hint', {}, sentence('`ganalyze view` opens every event in Perfetto')),
      };
    default:
      return searchable(section, titleOf(section.is.key));
  }
}

function sectionElement(section, sections, about) {
  const { key } = section.is;
  const { body, tools } = contentOf(section, sections, about);
  return h('section', { id: key, 'aria-label': titleOf(key) },
    h('div.head', {}, h('h2', {}, titleOf(key)), h('div.tools', {}, tools)), body);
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

function themeButton() {
  const { dataset } = document.documentElement;
  const system = matchMedia('(prefers-color-scheme: dark)');
  const other = () => ((dataset.theme ?? (system.matches ? 'dark' : 'light')) === 'dark' ? 'light' : 'dark');
  const label = () => replace(toggle, `◐ ${capital(other())}`, h('span', {}, ' theme'));
  const toggle = button('', () => {
    dataset.theme = other();
    label();
  }, { class: 'theme' });
  system.addEventListener('change', label);
  return label();
}

/** The first section that reaches well into the window. */
const sectionInView = (elements) => elements.find((element) => element.getBoundingClientRect().bottom > innerHeight / 5);

function navigation(elements) {
  const links = elements.map(({ id }) => h('a', { href: `#${id}` }, titleOf(id)));
  const follow = () => {
    // The last sections cannot reach the top of the window.
    const isAtEnd = scrollY > 0 && scrollY + innerHeight >= document.body.scrollHeight - 2;
    const current = isAtEnd ? document.querySelector('section:target') ?? elements.at(-1) : sectionInView(elements);
    links.forEach((link, at) => { link.ariaCurrent = elements[at] === current ? 'location' : null; });
  };
  for (const event of ['scroll', 'hashchange', 'load']) addEventListener(event, follow, { passive: true });
  const logo = plot(16, 16, svg('path', { d: 'M1 2h9v3H1zm3 4.5h11v3H4zM2 11h6v3H2z' }));
  return h('nav', { 'aria-label': 'Sections' }, h('div.brand', {}, logo, h('span', {}, 'gprec')), h('div.links', {}, links), themeButton());
}

function footer(sections, about) {
  const isCut = (node) => node?.cut > 0 || node?.items?.some(isCut);
  const commandFor = (key) => (key === 'timeline' ? 'ganalyze export --to perfetto' : SECTIONS.get(key)?.[1] ?? 'ganalyze report --format json');
  const entry = ({ is: { key } }) => h('li', {}, h('a', { href: `#${key}` }, titleOf(key)), ': ', h('code', {}, commandFor(key)), ' has the rest.');
  const cut = sections.filter(isCut);
  return h('footer', {},
    cut.length > 0 && h('div.cuts', {}, h('p', {}, 'This page stays under 2 MB, and leaves out parts of these sections.'), h('ul', {}, cut.map(entry))),
    h('p', {}, `Made by ganalyze ${about.version}. Names over 2,000 bytes lose their middle. Press `, h('kbd', {}, '/'), ' to search.'));
}

function searchOnSlash() {
  addEventListener('keydown', (event) => {
    if (event.key !== '/' || event.ctrlKey || event.metaKey || event.target.matches('input, select')) return;
    const boxes = [...document.querySelectorAll('input[type=search]')];
    const section = sectionInView(boxes.map((box) => box.closest('section')));
    event.preventDefault();
    (section?.querySelector('input') ?? boxes.at(-1))?.focus();
  });
}

function start({ about, sections: listed }) {
  const sections = new Map(listed.map((section) => [section.is.key, section]));
  const keys = [...new Set([...SECTIONS.keys(), ...sections.keys()])].filter((key) => sections.has(key));
  const ordered = keys.map((key) => sections.get(key));
  const elements = ordered.map((section) => sectionElement(section, sections, about));
  document.title = `${about.trace} – gprec`;
  document.body.append(navigation(elements), h('main', {}, masthead(about), elements, footer(ordered, about)), toast);
  searchOnSlash();
}

start(JSON.parse(document.getElementById('data').textContent));
