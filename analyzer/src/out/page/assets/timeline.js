// The timeline: its viewport, its cursor and its selection, by pointer and by keyboard.

const TIMELINE_HEIGHT = 600;
const LEAST_VIEW_NS = 100;

/** An event is hit within so many pixels, and a press that moves further than that selects. */
const REACH_PIXELS = 3;

/** An arrow key moves by this share of the view, where it cannot move from event to event. */
const ARROW_SHARE = 0.01;

/** The server is asked once the view has been still for this long, if a bin is wider than these pixels. */
const SETTLE_MS = 120;
const COARSE_PIXELS = 1.5;

class Timeline {
  constructor({ start, end, isWindow, opening, owners, tiles, cut }, details, gauges) {
    // Those that the verdict is about come first, where they can be compared.
    owners.sort((a, b) => b.open - a.open);
    Object.assign(this, { owners, opening, cursor: null, anchor: null, band: null, drawn: new Map() });
    this.tiles = new Tiles([...tiles, ...details], () => this.layOut());
    this.gauges = new Gauges(gauges, this.tiles, () => this.layOut());
    this.view = new Viewport(start, end, LEAST_VIEW_NS, () => this.redraw());
    this.refine = oneAtATime(() => this.fetchFiner());
    this.surface = new Surface({
      class: 'plots',
      tabindex: 0,
      role: 'application',
      'aria-label': 'Timeline. The arrow keys move the cursor, and with Shift they select. Plus and minus zoom, A and D pan, and Enter opens.',
      onpointerdown: (event) => this.press(event),
      onpointermove: (event) => this.move(event),
      onpointerup: (event) => this.release(event),
      onpointercancel: () => { this.anchor = this.band = null; },
      onpointerleave: () => this.rest(),
      onblur: () => this.rest(),
      ondblclick: () => this.view.zoom(ZOOM_STEP ** 2, this.cursor?.time),
      onwheel: (event) => this.view.wheel(event, this.surface.box),
      onkeydown: (event) => this.type(event),
    }, (...frame) => this.paint(...frame));
    const drag = (event) => event.buttons === 1 && this.centre(event);
    this.map = new Surface({ class: 'map', 'aria-hidden': 'true', onpointerdown: drag, onpointermove: drag }, (...frame) => this.paintMap(...frame));
    this.labels = h('div.labels', { onclick: (event) => this.toggle(this.rowAt(event.clientY)) });
    this.pane = h('div.pane', {}, this.labels, this.surface.element);
    this.sheet = h('div.sheet', {}, this.pane);
    this.box = h('div.tracks', { onscroll: () => this.redraw() }, this.sheet);
    const showAll = ({ target }) => {
      this.gauges.showsAll = target.checked;
      this.layOut();
    };
    this.allGauges = h('label', {}, h('input', { type: 'checkbox', onchange: showAll }), 'All metrics');
    this.extent = h('span.extent');
    this.key = h('div');
    this.picked = h('p.picked', { hidden: '' });
    this.selected = h('div.selected', { hidden: '' });
    const whole = isWindow ? 'All of it' : 'Whole run';
    this.body = h('div.timeline', {},
      h('div.pane', {}, h('span.hint', {}, whole), this.map.element),
      this.box,
      h('div.under', {}, this.key, this.extent),
      this.picked,
      this.selected,
      cutNote(cut, 'process', 'processes'));
    const isPart = opening[1] - opening[0] < end - start;
    this.tools = [
      h('span.hint.wide', {}, 'Drag to select. Ctrl and the wheel zoom.'),
      this.allGauges,
      h('span.buttons', {},
        this.view.buttons('the timeline'),
        isPart && button('Steps', () => this.view.show(...opening)),
        button(whole, () => this.view.show(start, end))),
      perfettoTools(),
    ];
    this.layOut();
    this.view.show(...opening);
  }

  layOut() {
    const { rows, height } = layOutRows(this.owners, this.tiles, this.gauges);
    this.rows = rows;
    this.allGauges.hidden = !this.gauges.hasMore;
    restyle(this.sheet, { height: `${height}px` });
    restyle(this.pane, { height: `${Math.min(height, TIMELINE_HEIGHT)}px` });
    restyle(this.box, { 'max-height': `${TIMELINE_HEIGHT}px` });
    const tracks = this.tiles.all.flatMap((tile) => [...tile.tracks.values()]).filter((track) => track.parts);
    const has = (isHost, level) => tracks.some((track) => (track.place === 'host') === isHost && track.parts[level].some(Boolean));
    replace(this.key, legend([
      has(false, 0) && ['kernels', 'Compute'],
      has(false, 1) && ['communication', 'Communication'],
      has(false, 2) && ['transfers', 'Transfers'],
      has(true, 0) && ['waits', 'Waits'],
      has(true, 2) && ['calls', 'Other calls'],
      this.owners.some((owner) => owner.unfinished.length) && ['.hatched.wary', 'Unfinished'],
      rows.some((row) => doubtsOf(row, this.tiles).length) && ['.hatched', 'Not known'],
    ]));
    this.redraw();
  }

  redraw() {
    this.surface.redraw();
    this.map.redraw();
    clearTimeout(this.timer);
    if (page.about.served) this.timer = setTimeout(this.refine, SETTLE_MS);
  }

  visibleRows() {
    const { scrollTop } = this.box;
    return this.rows.filter((row) => row.top + row.height > scrollTop + AXIS_HEIGHT && row.top < scrollTop + TIMELINE_HEIGHT);
  }

  /** Asks the server for the part in view, with a margin to pan into, unless it has been asked already. */
  async fetchFiner() {
    const { from, to, length } = this.view;
    const rows = this.visibleRows().filter(({ place }) => isDevice(place) || place === 'steps');
    const isCoarse = ({ owner, place }) => {
      const pieces = this.tiles.pieces(owner.key, place === 'steps' ? 'host' : place, from, to);
      const isFine = ({ tile }) => tile.bin === 0 || (tile.bin <= (COARSE_PIXELS * length) / this.surface.box.width && (this.tiles.served.includes(tile) || length > (this.view.max - this.view.min) / 2));
      return !pieces.every(isFine) || sum(pieces.map((piece) => piece.to - piece.from)) < 0.999 * length;
    };
    const owners = [...new Set(rows.map(({ owner }) => `${owner.key}${owner.open ? 'h' : ''}`))];
    const request = `${from} ${to} ${owners}`;
    if (!rows.some(isCoarse) || request === this.lastRequest) return;
    this.lastRequest = request;
    this.body.ariaBusy = 'true';
    await this.tiles.fetch([from - length / 4, Math.min(to + length / 4, this.view.max)], owners).finally(() => { this.body.ariaBusy = null; });
  }

  paint(pen, width, height) {
    const [painter, { scrollTop }, rows] = [new Painter(pen, width, this.view, this.tiles), this.box, this.visibleRows()];
    this.drawn = new Map(rows.map((row) => [row, painter.row(row, row.top - scrollTop)]));
    painter.axis(height);
    const span = this.band ?? page.selection?.span;
    if (span) painter.selection(span, height);
    replace(this.labels, rows.map((row) => this.label(row, span ?? [this.view.from, this.view.to])));
    replace(this.extent, this.extentText(width));
    if (this.cursor) this.paintCursor(painter, height);
  }

  extentText(width) {
    const { from, to, length } = this.view;
    const row = this.visibleRows().find(({ place }) => isDevice(place));
    const bin = row ? greatest(this.tiles.pieces(row.owner.key, row.place, from, to).map(({ tile }) => tile.bin)) : 0;
    const isCoarse = !page.about.served && bin > (4 * length) / width;
    return [`${duration(length)} in view`, isCoarse && sentence(`, in bins of ${duration(bin)}. \`ganalyze view\` zooms to single kernels everywhere.`)];
  }

  paintCursor(painter, height) {
    const { time, row, event, isTyped } = this.locate();
    if (!row) return;
    const [y, { left, top }] = [row.top - this.box.scrollTop, this.surface.box];
    if (event) {
      const box = painter.box(row, event, y);
      const host = this.rows.find((own) => own.owner === row.owner && own.place === 'host');
      if (host && isDevice(row.place) && event.isTimed) painter.launch(event, host.top + host.height / 2 - this.box.scrollTop, box);
      painter.outline(box);
    } else {
      fillBox(painter.pen, 'ink', painter.x(time), AXIS_HEIGHT, 1, height, 0.5);
      if (isTyped) painter.outline([1, y, painter.width - 2, row.height]);
    }
    showTip(left + painter.x(time), top + y + row.height - 10, this.describe());
  }

  /** The map is the busy time of the first open process, with the part in view on it. */
  paintMap(pen, width, height) {
    const whole = new Viewport(this.view.min, this.view.max);
    const painter = new Painter(pen, width, whole, this.tiles);
    const devices = this.rows.filter(({ place }) => isDevice(place));
    const row = devices.find(({ owner }) => owner.open) ?? devices[0];
    fillBox(pen, 'well', 0, 0, width, height);
    if (row) {
      for (const { span } of doubtsOf(row, this.tiles)) hatchBox(pen, 'other', painter.x(span[0]), 0, painter.extent(span)[1], height);
      const trouble = stopOf(row.owner) ?? unfinishedOf(row);
      if (trouble) painter.band(trouble.span, trouble.isCause === undefined ? 'wary' : 'bad', 0, height);
      const [tile] = this.tiles.own;
      painter.area([{ from: tile.start, to: tile.end, tile, track: tile.tracks.get(`${row.owner.key} ${row.place}`) }], row.place, 0, height);
    }
    const [x, length] = painter.extent([this.view.from, this.view.to]);
    fillBox(pen, 'accent', x, 0, Math.max(length, 2), height, 0.14);
    Object.assign(pen, { strokeStyle: colour('accent'), lineWidth: 1.5 });
    pen.strokeRect(Math.min(x + 0.75, width - 3), 0.75, Math.max(length - 1.5, 2), height - 1.5);
  }

  label(row, span) {
    const { owner, place, gauge, height } = row;
    const style = { top: `${row.top - this.box.scrollTop}px`, height: `${height}px` };
    const [name, model] = [nameOfRow(row), isDevice(place) ? owner.devices[place]?.[1] : null];
    const figure = gauge ? gauge.summary(span) : (place === 'host' || isDevice(place)) && busyText(row, this.tiles, span);
    const canToggle = this.owners.length > 1 && row.isFirst;
    const title = [owner.name, owner.pid !== null && `pid ${owner.pid}`, owner.host, model].filter(Boolean).join(', ');
    const who = row.isFirst ? h('b', {}, this.owners.length > 1 ? owner.name : page.steps ? 'Steps' : '') : name;
    const classes = [owner.open ? place === 'steps' && 'header' : 'thin', canToggle && (owner.open ? 'open' : 'closed')];
    return h('div.label', { style, title, class: classes.filter(Boolean).join(' ') || null },
      h('span.who', {}, who), figure && h('span.busy', {}, figure.split(/(?= busy$| in calls$)/).map((words, at) => (at ? owner.open && h('span.wide', {}, words) : words))));
  }

  rowAt(clientY) {
    const y = clientY - this.surface.box.top + this.box.scrollTop;
    return this.rows.findLast((row) => row.top <= y) ?? this.rows[0];
  }

  /** Returns the cursor with its row, and with the event under it if that was drawn by itself. */
  locate() {
    const { time, owner, place, gauge, subRow } = this.cursor;
    const row = this.rows.find((own) => own.owner === owner && own.place === place && own.gauge === gauge) ?? this.rows.find((own) => own.owner === owner);
    const reach = (REACH_PIXELS * this.view.length) / this.surface.box.width;
    const distance = ({ start, end }) => Math.max(0, start - time, time - end);
    const near = (this.drawn.get(row) ?? []).filter((event) => distance(event) <= reach && (subRow === undefined || !owner.open || subRowOf(row, event) === subRow));
    const event = near.includes(this.cursor.event) ? this.cursor.event : near.sort((a, b) => distance(a) - distance(b) || b.start - a.start)[0];
    const step = row?.place === 'steps' ? page.steps?.stepAt(owner.key, time) : undefined;
    return { ...this.cursor, row, event, step, reach };
  }

  timeText(time) {
    return instant(time, this.view.to, Math.max(1, this.view.length / 1000));
  }

  describe() {
    const { time, row, event, step, reach } = this.locate();
    if (event) return describeEvent(row, event, (ns) => this.timeText(ns));
    if (step) return describeStep(step);
    const span = [Math.max(time - reach, this.view.min), Math.min(time + reach, this.view.max)];
    const title = `${this.owners.length > 1 ? `${row.owner.name}, ` : ''}${nameOfRow(row)} at ${this.timeText(time)}`;
    const notes = [stopOf(row.owner), unfinishedOf(row), ...doubtsOf(row, this.tiles)].filter((note) => note && time >= note.span[0] && time <= note.span[1]);
    const isWork = row.place === 'host' || isDevice(row.place);
    const longest = isWork && longestIn(this.tiles.pieces(row.owner.key, row.place, ...span), span);
    return [title, row.gauge?.textAt(time), isWork && !notes.length && capital(busyText(row, this.tiles, span)), ...notes.map((note) => note.words), longest && `The longest here is ${longest}`];
  }

  point(time, row, more = {}) {
    if (!row) return;
    this.cursor = { time: clamp(time, this.view.min, this.view.max), owner: row.owner, place: row.place, gauge: row.gauge, ...more };
    if (this.anchor !== null) this.band = [Math.min(this.anchor, this.cursor.time), Math.max(this.anchor, this.cursor.time)];
    this.surface.redraw();
  }

  rest() {
    this.cursor = null;
    hideTip();
    this.surface.redraw();
  }

  centre(event) {
    const { left, width } = this.map.box;
    this.map.element.setPointerCapture(event.pointerId);
    const time = this.view.min + ((event.clientX - left) / width) * (this.view.max - this.view.min);
    this.view.pan(this.view.share(time) - 0.5);
  }

  move(event) {
    const [{ left, top, width }, row] = [this.surface.box, this.rowAt(event.clientY)];
    if (!row) return;
    const time = (clientX) => this.view.at(clamp((clientX - left) / width, 0, 1));
    if (event.buttons !== 1) this.anchor = this.pressedX = null;
    else if (this.pressedX !== null && Math.abs(event.clientX - this.pressedX) > REACH_PIXELS) this.anchor ??= time(this.pressedX);
    const share = (event.clientY - top + this.box.scrollTop - row.top) / row.height;
    this.point(time(event.clientX), row, { subRow: Math.floor(clamp(share, 0, 0.99) * subRowCount(row)) });
  }

  press(event) {
    if (event.button !== 0) return;
    this.surface.element.setPointerCapture(event.pointerId);
    Object.assign(this, { pressedX: event.clientX, anchor: null });
    this.move(event);
  }

  release(event) {
    if (event.button !== 0 || !this.cursor) return;
    if (this.band) this.commit();
    else this.pick();
    this.anchor = this.pressedX = null;
  }

  commit() {
    const span = [Math.floor(this.band[0]), Math.ceil(this.band[1])];
    this.band = null;
    if (span[0] < span[1]) select({ span });
  }

  /** Opens what is under the cursor, and returns whether there was anything. */
  pick() {
    const { row, event, step } = this.locate();
    if (step) page.steps.choose(step);
    this.picked.hidden = !event;
    if (!event) return Boolean(step);
    const { activity, label, name, line, operator } = event.kind;
    const table = { compute: 'kernels', communication: 'kernels', call: 'api', wait: 'api', range: 'ranges' }[activity];
    replace(this.picked,
      activity !== 'line' && [table ? rowLink(label, table, name ?? label) : h('span.name', {}, label), ': '],
      describeEvent(row, event, (ns) => this.timeText(ns))[1].trim(),
      line && [', at ', rowLink(line.label, 'lines', line.place)],
      operator && [', in ', rowLink(operator, 'operators', operator)], '.');
    return true;
  }

  toggle(row) {
    if (!row?.isFirst || this.owners.length < 2) return false;
    row.owner.open = !row.owner.open;
    this.layOut();
    return true;
  }

  scrollTo(row, isCentred = false) {
    if (!row) return;
    const [{ box }, bottom] = [this, row.top + (isCentred ? sum(this.rows.filter((own) => own.owner === row.owner).map((own) => own.height + HEIGHTS.gap)) : row.height)];
    if (row.top - AXIS_HEIGHT >= box.scrollTop && bottom <= box.scrollTop + TIMELINE_HEIGHT) return;
    box.scrollTop = isCentred ? Math.min(row.top - AXIS_HEIGHT, (row.top + bottom - TIMELINE_HEIGHT) / 2) : clamp(box.scrollTop, bottom - TIMELINE_HEIGHT, row.top - AXIS_HEIGHT);
  }

  /** Opens a process, by its key or its name, and scrolls the tracks to it. */
  open(wanted) {
    const owners = this.owners.filter(({ key, name }) => key === wanted || name === wanted);
    const owner = owners.find(({ devices }) => Object.keys(devices).length) ?? owners[0];
    if (!owner) return false;
    owner.open = true;
    this.layOut();
    this.scrollTo(this.rows.find((row) => row.owner === owner), true);
    return true;
  }

  reveal(name) {
    if (this.open(name)) bringUp(this.body.closest('section'), this.surface.element);
    else announce(`The timeline has no tracks of ${name.toLowerCase()}.`);
  }

  /** Shows a span with a little of what is around it. */
  frame([start, end]) {
    this.view.show(start - (end - start) / 12, end + (end - start) / 12);
  }

  type(event) {
    if (event.altKey || event.metaKey || event.ctrlKey || !this.rows.length) return;
    const { key } = event;
    if (!this.cursor && !['Tab', 'Shift', 'Escape'].includes(key)) this.point(this.view.at(0.5), this.visibleRows().find(({ place }) => isDevice(place)) ?? this.rows[0], { isTyped: true });
    if (key === 'Escape') select(null);
    else if (key === 'Enter' || key === ' ') this.enter();
    else if (this.view.type(key, this.cursor?.time)) this.cursor.time = clamp(this.cursor.time, this.view.from, this.view.to);
    else if (!this.moveBy(key, event.shiftKey)) return;
    event.preventDefault();
  }

  enter() {
    const { row, step } = this.locate();
    if (this.anchor !== null && page.selection) this.frame(page.selection.span);
    else if (step || !this.toggle(row)) this.pick();
    this.anchor = null;
  }

  /** Returns whether the key is one that moves the cursor. */
  moveBy(key, isSelecting) {
    if (!this.cursor) return false;
    const [{ time, row, event }, { view }] = [this.locate(), this];
    const events = isSelecting ? [] : this.drawn.get(row) ?? [];
    const beside = (sign) => (event ? events[events.indexOf(event) + sign] : sign > 0 ? events.find((own) => own.start > time) : events.findLast((own) => own.end < time));
    const along = (sign) => {
      const next = beside(sign);
      const middle = next && (Math.max(next.start, view.from) + Math.min(next.end, view.to)) / 2;
      return [middle ?? time + sign * ARROW_SHARE * view.length, row, next];
    };
    const down = (sign) => [time, this.rows[clamp(this.rows.indexOf(row) + sign, 0, this.rows.length - 1)]];
    const target = new Map([
      ['ArrowLeft', () => along(-1)], ['ArrowRight', () => along(1)], ['ArrowUp', () => down(-1)], ['ArrowDown', () => down(1)],
      ['PageUp', () => down(-20)], ['PageDown', () => down(20)], ['Home', () => [view.from, row]], ['End', () => [view.to, row]],
    ]).get(key)?.();
    if (!target) return false;
    this.anchor = isSelecting ? this.anchor ?? time : null;
    this.point(target[0], target[1], { event: target[2], isTyped: true });
    view.include(this.cursor.time);
    this.scrollTo(target[1]);
    if (this.band) this.commit();
    return true;
  }
}
