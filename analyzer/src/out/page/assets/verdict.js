// The first screen: what was chosen of the job, its health, the verdict, and what to fix.

/** The parts of a step's time: each one's key, colour and name. */
const STEP_PARTS = [
  ['compute', 'kernels', 'Compute'],
  ['communication', 'communication', 'Communication'],
  ['transfer', 'transfers', 'Transfers'],
  ['idle', 'idle', 'Idle'],
];

const HEADLINES = new Map([
  ['kernels', 'The job is bound by its kernels'],
  ['launches', 'The job is bound by launches'],
  ['host', 'The job is bound by the host'],
  ['transfers', 'The job is bound by transfers'],
  ['communication', 'The job is bound by communication'],
]);

const tableOf = (section, key) => section?.items.find((part) => isTable(part, key));

/** A group's rows as objects, by their columns' keys, or else their headings or kinds. */
function recordsOf({ is: { columns }, items }) {
  const named = (cell, at) => [columns[at].key ?? columns[at].heading ?? columns[at].kind, cell];
  return items.map((row) => Object.fromEntries(row.map(named)));
}

function fieldsOf(section, key) {
  const parts = section.items.filter(({ is }) => is.type === 'fields' && is.key === key);
  return Object.assign({}, ...parts.map((part) => part.is.fields));
}

/** After a hang or a fault the verdict has said what matters, so the list of faults starts closed. */
function healthBanner(health, { items: [headline, ...faults], cut }, hasStopped) {
  const hasFailed = health.signal || health.exit_code?.[1];
  const tone = !(health.complete || health.live) || hasFailed ? 'bad' : faults.length || health.live ? 'wary' : 'good';
  const [state, ...facts] = headline.split('; ');
  const line = [
    h('span.sign', { 'aria-hidden': 'true' }, tone === 'good' ? '✓' : '!'),
    h('span', {}, h('strong', {}, state), facts.map((fact) => [' ', h('span.fact', {}, fact)])),
  ];
  if (!faults.length) return h('div.health', { class: tone }, h('p', {}, line));
  return h('details.health', { class: tone, open: hasStopped ? null : '' },
    h('summary', {}, line),
    h('ul', {}, faults.map((fault) => h('li', {}, sentence(fault.replace(/^- /, ''))))),
    cutNote(cut, 'line'));
}

/** The ids of the findings that stop a job. */
const STOPS = ['hang', 'device-fault', 'out-of-memory'];

/** Returns a text without the sentences that another one has too. */
const without = (text, other) => text.split(/(?<=\.) (?=[A-Z])/).filter((own) => !other.includes(own)).join(' ');

function headline(verdict, { health, straggler, stop }) {
  if (stop === 'out-of-memory') return 'The device ran out of memory';
  if (stop === 'device-fault') return 'The device faulted';
  if (verdict.bound === 'hang') return health.live ? 'The job hangs' : 'The job hung';
  if (verdict.bound === 'communication' && straggler.rank && verdict.text.includes('bound by the wait')) return `The job waits for rank ${straggler.rank[0]}`;
  if (!verdict.bound && health.commands_timed?.[1] === 0 && health.commands_submitted[1] > 0) return 'The trace has no device times';
  return HEADLINES.get(verdict.bound) ?? 'What bounds the job is not known';
}

function accountBar(account, hasStopped) {
  const whole = sum(STEP_PARTS.map(([key]) => account[key]));
  const parts = STEP_PARTS.filter(([key]) => account[key] > 0).map(([key, tone, name]) => {
    const isKnown = key !== 'idle' || account.gapless;
    return { tone: isKnown ? tone : '.hatched', name: isKnown ? name : 'Idle or not known', share: account[key] / whole, ns: account[key] };
  });
  const owner = account.owner ? ` on ${account.owner.toLowerCase()}` : '';
  const subject = account.steps ? `a steady step's time ${hasStopped ? 'went' : 'goes'}${owner}` : `the time from the first command to the last went${owner}`;
  const piece = ({ tone, share }) => h(tone === '.hatched' ? 'i.hatched' : 'i', { style: { flex: share, 'background-color': tone === '.hatched' ? '' : `var(--${tone})` } });
  return h('figure.account', {},
    h('figcaption', {}, hasStopped ? `Before that, where ${subject}` : `Where ${subject}`),
    h('div.whole', { 'aria-hidden': 'true' }, parts.map(piece)),
    legend(parts.map(({ tone, name, share }) => [tone, [name, ' ', h('b', {}, percent(share))]])));
}

/** The first is open. */
function findingEntry({ id, title, evidence, advice, saving, share, places }, at, verdict) {
  const news = STOPS.includes(id) ? without(evidence, verdict) : evidence;
  const [label, place] = places?.[0] ?? [];
  return h('li', {}, h('details.finding', { open: at === 0 ? '' : null },
    h('summary', {},
      h('span.what', {}, h('b', {}, title), label && [' ', h('span.name.where', { title: place }, label)]),
      h('span.saving', {}, capital(saving), share !== undefined && share !== null && h('span.gauge', { style: { '--share': along(share) } }))),
    h('dl', {},
      news && [h('dt', {}, 'Evidence'), h('dd', {}, linked(news))],
      h('dt', {}, 'Advice'), h('dd', {}, linked(advice), ' ', h('span.rule', {}, id)))));
}

function findingsList(section, list, sections, verdict) {
  // The prose after the opening repeats the table.
  const [, ...caveats] = section.items[0]?.items ?? [];
  const [costliest] = tableOf(sections.get('lines'), 'lines')?.items.flatMap(recordsOf) ?? [];
  const none = h('p', {}, 'No rule found anything to fix.',
    costliest && [` The line with the most ${costliest.device_ns ? 'time' : 'launches'} is `, rowLink(costliest.Line, 'lines', costliest.place), '.']);
  return h('div.fixes', { id: 'findings' },
    list.length > 0 && h('h3', {}, list.length > 1 ? 'What to fix, in this order' : 'What to fix'),
    list.length ? h('ol.findings', {}, list.map((finding, at) => findingEntry(finding, at, verdict))) : none,
    caveats.length > 0 && h('p.hint', {}, sentence(caveats.map((caveat) => caveat.replace(/^- /, '')).join(' '))),
    cutNote(section.cut, 'part'));
}

/** Beside the figures of a part, "total time" would read as that part's. */
const ofTheWholeRun = (text) => text.replace(/^Total time: (?=\d)/, 'The whole run took ');

function verdictView(sections) {
  const [own, findings, { scope, account }] = [sections.get('overview'), sections.get('findings'), page.about];
  const [health, verdict, straggler] = ['health', 'verdict', 'straggler'].map((key) => fieldsOf(own, key));
  const [faults, ...facts] = own.items.filter((part) => part.is.type === 'prose');
  const list = tableOf(findings, 'findings')?.items.flatMap(recordsOf) ?? [];
  const stop = STOPS.find((id) => id === list[0]?.id);
  const banner = faults?.items.length > 0 && healthBanner(health, faults, Boolean(stop));
  const rest = facts.map(({ items, cut }) => prose({ items: items.filter((text) => !scope.includes(text)).map(ofTheWholeRun), cut }));
  const fixes = findings && findingsList(findings, list, sections, verdict.text ?? '');
  const title = headline(verdict, { health, straggler, stop });
  // The verdict of a stop begins with its headline, and ends with its finding's advice.
  const words = stop ? capital(without(verdict.text ?? '', list[0].advice).replace(`${title}: `, '')) : verdict.text;
  const bar = account && accountBar(account, Boolean(stop));
  return {
    body: h('div.parts', {},
      !stop && banner,
      scope.length > 0 && h('div.scope', {}, scope.map((text) => h('p', {}, sentence(`${text}.`)))),
      h('div.card', { class: stop ? 'stopped' : null },
        h('h2.headline', {}, title),
        words && h('p.verdict', {}, linked(words)),
        stop ? [fixes, bar] : [bar, fixes]),
      stop && banner,
      rest,
      cutNote(own.cut, 'part')),
  };
}
