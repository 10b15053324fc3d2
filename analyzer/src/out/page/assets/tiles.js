// The timeline's data. A tile is one window of time for some processes, in bins or as single events.

/** So many tiles from the server are kept. */
const KEPT_TILES = 16;

/** Ranges that nest deeper than this are not drawn. */
const RANGE_ROWS = 3;

/** Calls from one line that are further apart than this are drawn apart. */
const LINE_GAP_NS = 2e6;

/** The level of a bin that each activity first counts in. */
const LEVELS = { compute: 0, wait: 0, communication: 1, transfer: 2, call: 2 };

const isDevice = (place) => /^\d/.test(place);

/** A track's events, by their start. Each is { start, end, launch, isTimed, kind }. */
class Events {
  constructor(list) {
    let reach = -Infinity;
    Object.assign(this, { list, reaches: list.map((event) => (reach = Math.max(reach, event.end))) });
  }

  /** Returns those that touch the time from `from` to `to`. */
  within(from, to) {
    const [first, end] = [firstWhere(this.reaches, (reach) => reach >= from), firstWhere(this.list, (event) => event.start > to)];
    return this.list.slice(first, end).filter((event) => event.end >= from);
  }
}

function decodeEvents(track, kinds) {
  return accumulate(track.start).map((start, at) => ({
    start,
    end: start + (track.length[at] ?? 0),
    launch: start - (track.delay?.[at] ?? 0),
    isTimed: track.length[at] !== null,
    kind: kinds[track.kind[at]],
  }));
}

/** Gives each range the first row that is free. */
function stackRanges(ranges) {
  const ends = [];
  for (const range of ranges.sort((a, b) => a.start - b.start || b.end - a.end)) {
    range.depth = ends.findIndex((end) => end <= range.start);
    if (range.depth < 0) range.depth = ends.length;
    ends[range.depth] = range.end;
  }
  return ranges.filter((range) => range.depth < RANGE_ROWS);
}

/** Joins the consecutive calls that count for one line of the user's code. */
function linesOfCalls(calls) {
  const spans = [];
  for (const { start, end, kind: { line } } of calls.filter((call) => call.kind.line)) {
    const last = spans.at(-1);
    if (last?.kind.line === line && start - last.end < LINE_GAP_NS) Object.assign(last, { end: Math.max(end, last.end), calls: last.calls + 1 });
    else spans.push({ start, end, calls: 1, isTimed: true, kind: { activity: 'line', label: line.label, line } });
  }
  return spans;
}

/** Returns the parts of the samples that lie in the longer gaps between those spans. */
function linesOfSamples(samples, spans) {
  let covered = -Infinity;
  const gaps = [...spans, { start: Infinity, end: Infinity }].flatMap(({ start, end }) => {
    const gap = { start: covered, end: start };
    covered = Math.max(covered, end);
    return gap.end - gap.start >= LINE_GAP_NS ? [gap] : [];
  });
  const open = new Events(gaps);
  return samples.flatMap(({ start, end, kind: { line } }) => open.within(start, end).map((gap) => (
    { start: Math.max(start, gap.start), end: Math.min(end, gap.end), isTimed: true, kind: { activity: 'line', label: line.label, line } })));
}

function decodeTile(raw) {
  const lines = raw.lines.map(([label, place]) => ({ label, place }));
  const kinds = raw.kinds.map(([activity, name, row, line, operator]) => (
    { activity, label: raw.names[name][0], name: raw.names[name][1], row, line: lines[line], operator }));
  const tracks = new Map();
  const add = (owner, place, track) => tracks.set(`${owner} ${place}`, { ...track, owner, place });
  for (const track of raw.tracks) {
    const { owner, place } = track;
    if (track.parts) {
      add(owner, place, track);
      continue;
    }
    const list = place === 'ranges' ? stackRanges(decodeEvents(track, kinds)) : decodeEvents(track, kinds);
    const rows = [...new Set(list.map((event) => event.depth ?? event.kind.row))];
    if (list.length) add(owner, place, { events: new Events(list), rows });
  }
  for (const owner of Object.keys(raw.owners)) {
    const [calls, samples] = ['host', 'samples'].map((place) => tracks.get(`${owner} ${place}`)?.events?.list ?? []);
    const called = linesOfCalls(calls);
    const spans = [...called, ...linesOfSamples(samples, called)].sort((a, b) => a.start - b.start);
    tracks.delete(`${owner} samples`);
    if (spans.length) add(owner, 'lines', { events: new Events(spans), rows: [] });
  }
  return { ...raw, tracks };
}

const covers = (tile, owner, place) => Object.hasOwn(tile.owners, owner) && (isDevice(place) || tile.owners[owner]);

class Tiles {
  /** `own` are those that the page carries. The first is of the whole run. */
  constructor(own, onchange) {
    Object.assign(this, { own: own.map(decodeTile), served: [], onchange });
  }

  get all() {
    return [...this.own, ...this.served];
  }

  /** Cuts a span into pieces { from, to, tile, track }, each with the finest tile for its time. */
  pieces(owner, place, from, to) {
    let [pieces, open] = [[], [[from, to]]];
    for (const tile of this.all.filter((own) => covers(own, owner, place)).sort((a, b) => a.bin - b.bin || (b.end - b.start) - (a.end - a.start))) {
      open = open.flatMap(([start, end]) => {
        const piece = { from: Math.max(start, tile.start), to: Math.min(end, tile.end), tile, track: tile.tracks.get(`${owner} ${place}`) };
        if (piece.from >= piece.to) return [[start, end]];
        pieces.push(piece);
        return [[start, piece.from], [piece.to, end]].filter(([first, last]) => first < last);
      });
    }
    return pieces;
  }

  /** Returns a tile that has every event of a process in a span, if there is one or the server gives one. */
  async withEvents(owner, [from, to]) {
    const find = () => this.all.find((tile) => tile.bin === 0 && covers(tile, owner, 'host') && tile.start <= Math.max(from, this.own[0].start) && tile.end >= Math.min(to, this.own[0].end));
    if (!find() && page.about.served) await this.fetch([from, to], [`${owner}h`]);
    return find();
  }

  async fetch(span, owners) {
    const response = await ask('tile.json', `${spanQuery(span)}&${owners.join(',')}`);
    this.served = [...this.served.slice(1 - KEPT_TILES), decodeTile(await response.json())];
    this.onchange();
  }
}

/**
 * Returns, for each of `count` equal columns from `from` to `to`, the share of its time that each of
 * the three levels covers, and the number of its commands that have no times.
 */
function columnsOf(pieces, from, to, count) {
  const [levels, untimed] = [[0, 1, 2].map(() => new Float64Array(count)), new Float64Array(count)];
  const scale = count / (to - from);
  const spread = (sums, start, end, weight) => {
    const [left, right] = [(start - from) * scale, Math.min((end - from) * scale, count)];
    for (let at = Math.max(0, Math.floor(left)); at < right; at++) sums[at] += weight * (Math.min(right, at + 1) - Math.max(left, at));
  };
  for (const piece of pieces.filter((own) => own.track)) {
    const { tile, track } = piece;
    if (track.events) {
      const covered = [piece.from, piece.from, piece.from];
      for (const { start, end, isTimed, kind } of track.events.within(piece.from, piece.to)) {
        if (!isTimed) untimed[Math.min(count - 1, Math.floor((start - from) * scale))]++;
        for (let level = LEVELS[kind.activity]; level < 3; level++) {
          if (end > covered[level]) spread(levels[level], Math.max(start, covered[level]), Math.min(end, piece.to), 1);
          covered[level] = Math.max(covered[level], end);
        }
      }
      continue;
    }
    for (let bin = Math.floor((piece.from - tile.start) / tile.bin); bin < track.parts[0].length && tile.start + bin * tile.bin < piece.to; bin++) {
      const [start, end] = [Math.max(piece.from, tile.start + bin * tile.bin), Math.min(piece.to, tile.start + (bin + 1) * tile.bin)];
      let parts = 0;
      levels.forEach((sums, level) => (parts += track.parts[level][bin]) && spread(sums, start, end, parts / tile.full));
      if (track.untimed?.[bin]) spread(untimed, start, end, track.untimed[bin] / (tile.bin * scale));
    }
  }
  return { levels, untimed };
}
