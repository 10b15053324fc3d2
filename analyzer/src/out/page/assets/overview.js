// The top of the page: the verdict, health and the main figures, and the findings.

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

function healthBanner(health, [headline, ...faults]) {
  const hasFailed = health.signal || health.exit_code?.[1];
  const tone = !(health.complete || health.live) || hasFailed ? 'bad' : faults.length || health.live ? 'wary' : 'good';
  const [verdict, ...facts] = headline.split('; ');
  return h('div.health', { class: tone },
    h('span.sign', { 'aria-hidden': 'true' }, tone === 'good' ? '✓' : '!'),
    h('div', {},
      h('p', {}, h('strong', {}, verdict), facts.map((fact) => [' ', h('span.fact', {}, fact)])),
      faults.length > 0 && h('ul', {}, faults.map((fault) => h('li', {}, sentence(fault.replace(/^- /, '')))))));
}

function tile(label, value, remark) {
  return h('div.tile', {}, h('dt', {}, label), h('dd.value', {}, value), remark && h('dd.remark', { title: remark }, remark));
}

/** The record with the greatest value under `key`, unless it may be one that was left out. */
function highest(table, key) {
  if (!table || table.cut) return undefined;
  const value = (record) => record[key]?.[1] ?? -1;
  const groups = table.items.map(recordsOf);
  const falls = (records) => records.every((record, at) => at === 0 || value(record) <= value(records[at - 1]));
  if (table.items.some((group, at) => group.cut && !falls(groups[at]))) return undefined;
  return groups.flat().filter((record) => record[key]).sort((a, b) => value(b) - value(a))[0];
}

function overview(sections, about) {
  const own = sections.get('overview');
  const [health, wall] = [fieldsOf(own, 'health'), fieldsOf(own, '').wall_ns];
  const [faults, ...scope] = own.items.filter((part) => part.is.type === 'prose');
  const [devices, kernels, functions] = ['devices', 'kernels', 'api'].map((key) => tableOf(sections.get(key), key));
  const [device, kernel, call] = [highest(devices, 'Of total'), highest(kernels, 'total_ns'), highest(functions, 'total_ns')];
  const { text: verdict } = fieldsOf(own, 'verdict');
  return h('div.parts', {},
    verdict && h('p.verdict', {}, h('strong', {}, 'Verdict: '), sentence(verdict)),
    faults?.items.length > 0 && [healthBanner(health, faults.items), cutNote(faults.cut, 'line')],
    h('dl.tiles', {},
      wall?.[1] > 0 && tile('Total time', wall[0], health.commands_submitted && counted(health.commands_submitted[1], 'command')),
      device && tile(devices.items[0].items.length > 1 ? 'Busiest device' : 'Device busy', device['Of total'][0], device.Device),
      kernel && tile('Hottest kernel', kernel.total_ns[0], textOf(kernel.name)),
      call && tile(about.traces > 1 ? 'Hottest call, all traces' : 'Hottest API function', call.total_ns[0], textOf(call.name))),
    // The total time has its tile.
    scope.map(({ items, cut }) => prose({ items: items.map((text) => text.replace(/^Total time: [^;]*(; |$)/, '')), cut })),
    cutNote(own.cut, 'part'));
}

/** The first is open. */
function findings(section) {
  // The prose after the opening repeats the table.
  const [opening, ...caveats] = section.items[0].items;
  const list = tableOf(section, 'findings')?.items.flatMap(recordsOf) ?? [];
  const entry = ({ id, title, evidence, advice, saving, share }, at) => h('li', {}, h('details.finding', { open: at === 0 ? '' : null },
    h('summary', {},
      h('b', {}, title),
      h('span.saving', {}, capital(saving), share !== undefined && share !== null && h('span.gauge', { style: { '--share': along(share) } }))),
    h('dl', {},
      h('dt', {}, 'Evidence'), h('dd', {}, sentence(evidence)),
      h('dt', {}, 'Advice'), h('dd', {}, sentence(advice), ' ', h('span.rule', {}, id)))));
  return {
    tools: list.length > 0 && h('span.hint', {}, capital(opening.replace(/^Findings[,:] /, ''))),
    body: h('div.parts', {},
      list.length ? h('ol.findings', {}, list.map(entry)) : h('p', {}, 'No rule found a fault.'),
      caveats.map((caveat) => h('p.hint', {}, sentence(caveat.replace(/^- /, '')))),
      cutNote(section.cut, 'part')),
  };
}
