// The rows of the timeline: which there are, where each lies, and what it says of a time.

const AXIS_HEIGHT = 22;
const HEIGHTS = { header: 22, thin: 13, slice: 16, host: 30, device: 40, series: 30, gap: 3, thinGap: 1, section: 8 };

/** A track has so many rows for its queues or threads. Any further ones share the last. */
const SUB_ROWS = 4;

const overlap = ([start, end], [from, to]) => Math.max(0, Math.min(end, to) - Math.max(start, from));

/** Returns each process's tracks, as a map from a place to its queues or threads. */
function placesOf(owners, tiles) {
  const places = new Map(owners.map((owner) => [owner.key, new Map(owner.unfinished.map((work) => [work.place, []]))]));
  for (const { owner, place, rows } of tiles.all.flatMap((tile) => [...tile.tracks.values()])) {
    const own = places.get(owner);
    own?.set(place, [...new Set([...(own.get(place) ?? []), ...rows])].sort((a, b) => a - b));
  }
  // A device that ran nothing has a track only if none of its process's ran anything.
  for (const { key, devices } of owners.filter((owner) => ![...places.get(owner.key).keys()].some(isDevice))) {
    Object.keys(devices).forEach((place) => places.get(key).set(place, []));
  }
  return places;
}

/** Returns rows { owner, place, subRows, top, height }. A process that is closed has only its devices. */
function layOutRows(owners, tiles, gauges) {
  const [places, rows] = [placesOf(owners, tiles), []];
  let top = AXIS_HEIGHT;
  const add = (owner, place, height, more = {}) => {
    const gap = owner.open ? HEIGHTS.gap : HEIGHTS.thinGap;
    rows.push({ owner, place, top, height, subRows: places.get(owner.key)?.get(place) ?? [], ...more });
    top += height + gap;
  };
  for (const owner of owners.filter(({ key }) => places.get(key).size > 0)) {
    const own = places.get(owner.key);
    const devices = [...own.keys()].filter(isDevice).sort((a, b) => a - b);
    const tall = (place, least) => Math.max(least, HEIGHTS.slice * Math.min(own.get(place).length, SUB_ROWS - 1));
    if (!owner.open) {
      (devices.length ? devices : ['host']).forEach((place, at) => add(owner, place, HEIGHTS.thin, { isFirst: at === 0 }));
      continue;
    }
    if (rows.length && !rows.at(-1).owner.open) top += HEIGHTS.section;
    add(owner, 'steps', HEIGHTS.header, { isFirst: true });
    if (own.has('ranges')) add(owner, 'ranges', tall('ranges', 0));
    if (own.has('lines')) add(owner, 'lines', HEIGHTS.slice);
    if (own.has('host')) add(owner, 'host', tall('host', HEIGHTS.host));
    for (const place of devices) add(owner, place, tall(place, HEIGHTS.device));
    for (const gauge of gauges.of(owner)) add(owner, 'series', HEIGHTS.series, { gauge });
    top += HEIGHTS.section;
  }
  return { rows, height: top };
}

function nameOfRow({ owner, place, gauge }) {
  if (isDevice(place)) return owner.devices[place]?.[0] ?? `Device ${place}`;
  return gauge?.name ?? { steps: 'Steps', ranges: 'Ranges', lines: 'Your code', host: 'API calls' }[place];
}

const subRowOf = (row, event) => Math.min(Math.max(0, row.subRows.indexOf(event.depth ?? event.kind.row)), SUB_ROWS - 1);
const subRowCount = (row) => (row.owner.open ? clamp(row.subRows.length, 1, SUB_ROWS) : 1);

/** Returns the parts of a span that some spans, which are in order, leave open. */
function gapsIn([from, to], spans) {
  const edges = [from, ...spans.flat().map((time) => clamp(time, from, to)), to];
  return edges.flatMap((start, at) => (at % 2 === 0 && start < edges[at + 1] ? [[start, edges[at + 1]]] : []));
}

/** Returns the spans { span, words } of a row in which blank does not mean idle. */
function doubtsOf({ owner, place }, tiles) {
  if (place !== 'host' && !isDevice(place)) return [];
  const whole = tiles.own[0];
  const gaps = gapsIn([whole.start, whole.end], owner.recorded).map((span) => ({ span, words: 'Not recorded' }));
  const watched = owner.timed && isDevice(place) ? owner.recorded.flatMap((span) => gapsIn(span, owner.timed)) : [];
  const until = Math.min(owner.end, unfinishedOf({ owner, place })?.span[0] ?? Infinity);
  const untimed = [];
  for (const [start, end] of [...watched, ...whole.tracks.get(`${owner.key} ${place}`)?.unknown ?? []].sort((a, b) => a[0] - b[0])) {
    if (start <= untimed.at(-1)?.[1]) untimed.at(-1)[1] = Math.max(untimed.at(-1)[1], Math.min(end, until));
    else if (start < until) untimed.push([start, Math.min(end, until)]);
  }
  return [...gaps, ...untimed.map((span) => ({ span, words: 'No device times', isUntimed: true }))];
}

function unfinishedOf({ owner, place }) {
  const work = owner.unfinished.find((own) => own.place === place);
  if (!work) return null;
  const others = work.count > 1 ? `, nor did ${count(work.count - 1)} more` : '';
  const words = place === 'host' ? `${work.name} did not return${others}`
    : owner.fault ? `The fault took the times of ${counted(work.count, 'command')}` : `${work.name} did not end${others}`;
  return { span: [work.start, Math.max(owner.end, work.start + 1)], words };
}

/** Returns a process's part in a hang or a fault. */
function stopOf(owner) {
  const stop = owner.fault ?? owner.hang;
  const words = owner.fault ? `The device faulted with ${owner.fault.words}` : `${owner.name} ${owner.hang?.words}`;
  return stop && { span: [stop.start, Math.max(owner.end, stop.start + 1)], words, isCause: stop.role !== 'waiting' };
}

/** Says how much of a span a host or a device was at work. Only a bound is known if times are missing. */
function busyText(row, tiles, span) {
  const { owner, place } = row;
  const [recorded, whole] = [sum(owner.recorded.map((own) => overlap(own, span))), tiles.own[0]];
  if (!recorded) return 'not recorded';
  const pieces = tiles.pieces(owner.key, place, ...span);
  if (!pieces.length) return '';
  const isWhole = span[0] <= whole.start && span[1] >= whole.end && covers(whole, owner.key, place);
  const busy = isWhole ? whole.tracks.get(`${owner.key} ${place}`)?.busy ?? 0 : columnsOf(pieces, ...span, 1).levels[2][0] * (span[1] - span[0]);
  const isUnfinished = overlap(unfinishedOf(row)?.span ?? [0, 0], span) > 0;
  const isUntimed = doubtsOf(row, tiles).some((doubt) => doubt.isUntimed && overlap(doubt.span, span) > 0);
  if (!busy && (isUnfinished || isUntimed)) return isUntimed ? 'no times' : 'unfinished';
  const [share, doing] = [Math.min(1, busy / recorded), place === 'host' ? 'in calls' : 'busy'];
  const isExact = isWhole || pieces.every((piece) => piece.tile.bin === 0);
  const figure = isExact ? percent(share) : `${Math.round(100 * share)}%`;
  return `${isUnfinished || isUntimed ? '≥ ' : isExact ? '' : '≈ '}${figure} ${doing}`;
}

/** Returns the lines of a read-out. */
function describeEvent({ owner, place }, { start, end, launch, isTimed, calls, kind }, timeText) {
  const where = place === 'host' ? `on thread ${kind.row}${owner.threads[kind.row] ? ` (${owner.threads[kind.row]})` : ''}`
    : isDevice(place) ? `on ${owner.queues[kind.row] ?? `queue ${kind.row}`}` : '';
  return [
    kind.label,
    isTimed ? `${duration(end - start)} from ${timeText(start)} ${where}` : `Launched at ${timeText(start)} ${where}, with no device times`,
    place === 'lines' && (calls ? `${counted(calls, 'call')} here ${calls > 1 ? 'count' : 'counts'} for this line` : 'The host was sampled at this line'),
    isTimed && isDevice(place) && `Launched ${duration(start - launch)} before it started`,
    place !== 'lines' && kind.line && `At ${kind.line.label}`,
    kind.operator && `In ${kind.operator}`,
  ];
}

/** Returns the name of the longest event or record that touches a span. */
function longestIn(pieces, [from, to]) {
  const { tile, track } = pieces.find((piece) => piece.from <= to && piece.to >= from) ?? {};
  if (!track?.events) return tile?.names[track?.longest?.[Math.floor(((from + to) / 2 - tile.start) / tile.bin)]]?.[0];
  return track.events.within(from, to).sort((a, b) => (b.end - b.start) - (a.end - a.start))[0]?.kind.label;
}
