// What differs between one step and the usual step of its process.

/** So many kernels or calls are listed, if each differs by this share of the usual step or in number. */
const DIFFERING_ROWS = 5;
const NOTABLE_SHARE = 0.01;

const signed = (number, format) => (number === 0 ? '0' : `${number > 0 ? '+' : '−'}${format(Math.abs(number))}`);

function plainTable(label, headings, rows) {
  const cell = (tag) => (content, at) => h(tag, { class: at ? 'number' : 'text', scope: tag === 'th' ? 'col' : null }, content);
  return h('div.scroll', {}, h('table', { 'aria-label': label },
    h('thead', {}, h('tr', {}, headings.map(cell('th')))),
    h('tbody', {}, rows.map((row) => h('tr', {}, row.map(cell('td')))))));
}

function comparisonSentence(step, usual) {
  const owner = page.steps.runs.length > 1 ? ` of ${step.run.name.toLowerCase()}` : '';
  const opening = h('b', {}, `Step ${step.number}${owner}`);
  if (step.number === usual.number) return [opening, ` is the usual step: it has the median length, ${duration(step.duration)}.`];
  const more = step.duration - usual.duration;
  const changes = step.parts && usual.parts ? STEP_PARTS.map(([key, , name]) => [name, step.parts[key] - usual.parts[key]]) : [];
  const [name, change] = changes.sort((a, b) => Math.sign(more) * (b[1] - a[1]))[0] ?? [];
  const cause = name && more !== 0 && ` The largest change is in ${name === 'Idle' ? 'idle time' : name.toLowerCase()}, with ${signed(change, duration)}.`;
  const amount = more === 0 ? 'as long as' : `${duration(Math.abs(more))} ${more > 0 ? 'longer than' : 'less than'}`;
  return [opening, ` took ${amount} the usual step, which is `, link(`step ${usual.number}`, () => page.steps.choose(usual)), '.', cause];
}

/** Returns the events that start in a step on one kind of track, or null if the page has only bins. */
async function eventsOfStep({ run, start, end }) {
  const tile = await page.timeline?.tiles.withEvents(run.owner, [start, end]);
  if (!tile) return null;
  const tracks = [...tile.tracks.values()].filter((track) => track.owner === run.owner && (track.place === 'host' || isDevice(track.place)));
  return tracks.flatMap((track) => track.events.within(start, end)).filter((event) => event.start >= start && event.start < end);
}

const isCall = (event) => ['call', 'wait'].includes(event.kind.activity);

function differingWork(events, usualEvents, usual) {
  const sums = new Map();
  [events, usualEvents].forEach((list, side) => {
    for (const event of list) {
      const key = `${event.kind.activity} ${event.kind.name}`;
      if (!sums.has(key)) sums.set(key, { event, counts: [0, 0], times: [0, 0], isTimed: true });
      const own = sums.get(key);
      own.counts[side]++;
      own.times[side] += event.end - event.start;
      own.isTimed &&= event.isTimed;
    }
  });
  const change = ({ times, isTimed }) => (isTimed ? times[0] - times[1] : 0);
  const differs = (own) => own.counts[0] !== own.counts[1] || Math.abs(change(own)) >= NOTABLE_SHARE * usual.duration;
  const differing = [...sums.values()].filter(differs).sort((a, b) => Math.abs(change(b)) - Math.abs(change(a)));
  if (!differing.length) return h('p', {}, 'It has the same kernels and calls as the usual step, and none of them differs by 1% of a step.');
  const row = (own) => {
    const { activity, label, name } = own.event.kind;
    return [
      activity === 'transfer' ? h('span.name', {}, label) : h('span', {}, rowLink(label, isCall(own.event) ? 'api' : 'kernels', name)),
      own.counts[0] === own.counts[1] ? count(own.counts[0]) : `${count(own.counts[0])}, usually ${count(own.counts[1])}`,
      own.isTimed ? duration(own.times[0]) : '–',
      own.isTimed ? signed(change(own), duration) : '–',
    ];
  };
  return plainTable('Kernels and calls that differ', ['Differs most', 'Count', 'Time', 'Difference'], differing.slice(0, DIFFERING_ROWS).map(row));
}

/** Returns the longest time in which the process's devices ran nothing, and the command that ended it. */
function longestGap(step, events) {
  let [covered, longest] = [step.start, { length: 0 }];
  for (const event of events.filter((own) => !isCall(own)).sort((a, b) => a.start - b.start)) {
    if (event.start - covered > longest.length) longest = { length: event.start - covered, event };
    covered = Math.max(covered, event.end);
  }
  return longest;
}

/** Returns the line at which the host was sampled for most of a span, if there is one. */
function sampledLine(owner, span) {
  const times = new Map();
  for (const { track, from, to } of page.timeline.tiles.pieces(owner, 'lines', ...span)) {
    for (const { start, end, kind: { line } } of track?.events.within(from, to).filter((event) => !event.calls) ?? []) {
      times.set(line, (times.get(line) ?? 0) + overlap([start, end], [from, to]));
    }
  }
  return [...times].find(([, ns]) => ns > (span[1] - span[0]) / 2)?.[0];
}

function gapSentence(step, events, usual, usualEvents) {
  const { length, event } = longestGap(step, events);
  if (!step.parts || !event || length < NOTABLE_SHARE * step.duration) return null;
  const against = step.number !== usual.number && usual.parts ? `, against ${duration(longestGap(usual, usualEvents).length)} in the usual step` : '';
  const [{ label, line }, host] = [event.kind, sampledLine(step.run.owner, [event.start - length, event.start])];
  return h('p', {},
    'Its ', link('longest idle gap', () => {
      page.timeline.frame([event.start - length, event.end]);
      bringUp(page.timeline.body.closest('section'), page.timeline.surface.element);
    }), ` lasts ${duration(length)}${against}. It ends with `, h('span.name', {}, label),
    line && [', launched at ', rowLink(line.label, 'lines', line.place)], '.',
    host && [' For most of the gap the host was at ', rowLink(host.label, 'lines', host.place), '.']);
}

function comparison(step) {
  const { usual } = step.run;
  const figures = [
    ['Duration', (own) => own.duration, duration],
    ...(step.parts && usual.parts ? STEP_PARTS : []).map(([key, , name]) => [name, (own) => own.parts[key], duration]),
    ['Launches', (own) => own.launches, count],
  ];
  const row = ([name, of, format]) => [name, format(of(step)), format(of(usual)), signed(of(step) - of(usual), format)];
  const work = h('div.work', { 'aria-busy': 'true' });
  const fill = async () => {
    const [events, usualEvents] = [await eventsOfStep(step), await eventsOfStep(usual)];
    if (events && usualEvents) return [gapSentence(step, events, usual, usualEvents), step.number !== usual.number && differingWork(events, usualEvents, usual)];
    const reason = page.about.served ? 'This step has too many events to compare one by one.' : 'This file has the kernels of a few steps only. `ganalyze view` compares those of any step.';
    return h('p.hint', {}, sentence(reason));
  };
  fill().catch((error) => h('p.hint', {}, sentence(error.message))).then((content) => { replace(work, content).ariaBusy = null; });
  return [
    h('p.lead', { role: 'status' }, comparisonSentence(step, usual)),
    plainTable('This step and the usual one', ['Part', 'This step', 'Usual', 'Difference'], figures.filter(([, of]) => of(step) || of(usual)).map(row)),
    work,
  ];
}
