// The top of the page: health and the main figures, and the findings.

/** The rows of a report's table as objects, by their columns' keys or else their headings. */
function recordsOf(section, key) {
  const groups = (section?.items ?? []).filter((part) => isTable(part, key)).flatMap((part) => part.items);
  return groups.flatMap(({ is: { columns }, items }) => {
    const named = (cell, at) => [columns[at].key ?? columns[at].heading ?? columns[at].kind, cell];
    return items.map((row) => Object.fromEntries(row.map(named)));
  });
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

/** The record with the greatest value under `key`. */
function highest(records, key) {
  const known = records.filter((record) => record[key]);
  return known.reduce((best, record) => (record[key][1] > best[key][1] ? record : best), known[0]);
}

function overview(sections) {
  const own = sections.get('overview');
  const [health, wall] = [fieldsOf(own, 'health'), fieldsOf(own, '').wall_ns];
  const [faults, ...scope] = own.items.filter((part) => part.is.type === 'prose');
  const [devices, kernels, functions] = ['devices', 'kernels', 'api'].map((key) => recordsOf(sections.get(key), key));
  const [device, kernel, call] = [highest(devices, 'Of total'), highest(kernels, 'total_ns'), highest(functions, 'total_ns')];
  return h('div.parts', {},
    faults?.items.length > 0 && [healthBanner(health, faults.items), cutNote(faults.cut, 'line')],
    h('dl.tiles', {},
      wall && tile('Total time', wall[0], health.commands_submitted && counted(health.commands_submitted[1], 'command')),
      device && tile(devices.length > 1 ? 'Busiest device' : 'Device busy', device['Of total'][0], device.Device),
      kernel && tile('Hottest kernel', kernel.total_ns[0], textOf(kernel.name)),
      call && tile('Hottest API function', call.total_ns[0], textOf(call.name))),
    scope.map(prose),
    cutNote(own.cut, 'part'));
}

/** The first is open. */
function findings(section) {
  // The prose after the opening repeats the table.
  const [opening, ...notes] = section.items[0].items;
  const list = recordsOf(section, 'findings');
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
      notes.map((note) => h('p.hint', {}, sentence(note.replace(/^- /, '')))),
      cutNote(section.cut, 'part')),
  };
}
