// Links from a name to its row, its step, its rank or its finding.

function link(label, follow, attributes = {}) {
  const onclick = (event) => {
    event.preventDefault();
    event.stopPropagation();
    follow();
  };
  return h('a', { href: '#', onclick, ...attributes }, label);
}

/** Scrolls to an element, unless it is in sight, and gives it the keyboard. */
function bringUp(element, focused = element) {
  const { top, bottom } = element.getBoundingClientRect();
  if (top < 60 || bottom > innerHeight - 60) element.scrollIntoView({ block: bottom - top > innerHeight / 2 ? 'start' : 'center' });
  focused.focus({ preventScroll: true });
}

/** `name` is the row's whole name, and `table` the key of both a section and its table. */
function showRow(table, name) {
  if (page.views.get(table)?.reveal(table, name)) return;
  const where = page.selection?.isShown ? 'for the selected time' : 'on this page';
  announce(`${titleOf(table)} has no row for that ${where}.`);
}

const rowLink = (label, table, name) => link(label, () => showRow(table, name), { class: 'name', title: name.length < 400 ? name : null });

function showRank(name) {
  if (!page.ranks?.reveal(name)) page.timeline?.reveal(name);
}

function showFinding(number) {
  const finding = document.querySelectorAll('.finding')[number - 1];
  if (!finding) return;
  finding.open = true;
  bringUp(finding, finding.querySelector('summary'));
}

const NUMBERED = String.raw`(?:[Rr]ank|[Ss]tep|finding) \d+`;

function numberedLink(words) {
  const [noun, number] = words.toLowerCase().split(' ');
  if (noun === 'finding') return link(words, () => showFinding(number));
  if (noun === 'rank') return link(words, () => showRank(`Rank ${number}`));
  return link(words, () => page.steps?.reveal(Number(number)));
}

/** A sentence of the report, in which whatever it names is a link. */
function linked(text) {
  const mentions = new Map(page.about.mentions.map(([words, ...target]) => [words, target]));
  const literal = (words) => words.replace(/[\\^$.*+?()[\]{}|/]/g, '\\$&');
  const choices = [...mentions.keys()].sort((a, b) => b.length - a.length).map(literal);
  const pattern = new RegExp(`(?<![\\w-])(${[...choices, NUMBERED].join('|')})(?![\\w-]|[.,]\\d)`);
  const toLink = (words) => (mentions.has(words) ? rowLink(words, ...mentions.get(words)) : numberedLink(words));
  const withLinks = (piece) => piece.split(pattern).map((words, at) => (at % 2 ? toLink(words) : words));
  return sentence(text).map((piece) => (typeof piece === 'string' ? withLinks(piece) : piece));
}
