// Draws the rows of the timeline.

const ACTIVITY_TONES = { compute: 'kernels', communication: 'communication', transfer: 'transfers', call: 'calls', wait: 'waits', range: 'ranges', line: 'own' };

/** Events that are narrower than a pixel are drawn one by one only if each has so many pixels to itself. */
const PIXELS_FOR_AN_EVENT = 4;

/** Whatever ran stays visible, however brief. */
const LEAST_HEIGHT = 1.5;

/** Paints one frame. `view` is the viewport, and a row's `y` is its top on the canvas. */
class Painter {
  constructor(pen, width, view, tiles) {
    Object.assign(this, { pen, width, view, tiles });
  }

  x(time) {
    return clamp(this.view.share(time) * this.width, -2, this.width + 2);
  }

  /** Returns a span's left edge and width. */
  extent([start, end]) {
    return [this.x(start), this.x(end) - this.x(start)];
  }

  isInView([start, end]) {
    return end >= this.view.from && start <= this.view.to;
  }

  axis(height) {
    const { pen, view } = this;
    fillBox(pen, 'card', 0, 0, this.width, AXIS_HEIGHT - 2);
    const letters = instant(view.to, view.to, view.length / 10).length;
    const gap = roundUp((view.length * (letters * 7 + 30)) / this.width);
    for (let tick = Math.ceil(view.from / gap); tick * gap < view.to; tick++) {
      const x = Math.round(this.x(tick * gap));
      fillBox(pen, 'other', x, 4, 1, AXIS_HEIGHT - 6);
      fillBox(pen, 'ink', x, AXIS_HEIGHT, 1, height, 0.05);
      const text = instant(tick * gap, view.to, gap);
      if (x + pen.measureText(text).width + 4 < this.width) write(pen, 'faint', text, x + 4, 10);
    }
  }

  /** Returns the row's events in view, if they were drawn one by one. */
  row(row, y) {
    const { owner, place, height } = row;
    if (place === 'steps') return this.steps(row, y);
    fillBox(this.pen, 'well', 0, y, this.width, height);
    if (place === 'series') return this.series(row, y);
    const doubts = doubtsOf(row, this.tiles).filter(({ span }) => this.isInView(span));
    for (const { span } of doubts) hatchBox(this.pen, 'other', this.x(span[0]), y, Math.max(1, this.extent(span)[1]), height);
    const trouble = (!owner.open && stopOf(owner)) || unfinishedOf(row);
    const tone = trouble?.isCause ? 'bad' : 'wary';
    if (trouble && this.isInView(trouble.span)) this.band(trouble.span, tone, y, height);

    const pieces = this.tiles.pieces(owner.key, place, this.view.from, this.view.to);
    const single = pieces.filter(({ track }) => track?.events).map((piece) => ({ piece, events: piece.track.events.within(piece.from, piece.to) }));
    const pixel = this.view.length / this.width;
    const isCrowded = ({ piece, events }) => (place === 'host' || isDevice(place))
      && events.filter((event) => event.end - event.start < pixel).length * PIXELS_FOR_AN_EVENT * pixel > piece.to - piece.from;
    const drawn = single.filter((own) => !isCrowded(own));
    if (place === 'host' || isDevice(place)) this.area(pieces.filter((piece) => !drawn.some((own) => own.piece === piece)), place, y, height);
    const events = drawn.flatMap((own) => own.events).sort((a, b) => a.start - b.start);
    // The queues or threads that have work in view share the track's height.
    if (place === 'host' || isDevice(place)) row.subRows = [...new Set(events.map((event) => event.kind.row))].sort((a, b) => a - b);
    for (const event of events) this.event(row, event, y);
    if (owner.open) this.labelLong(single.filter(isCrowded).flatMap((own) => own.events), y + height / 2);

    for (const { span, words } of doubts) this.caption(span, 'faint', words, y, height);
    if (trouble && this.isInView(trouble.span)) this.caption(trouble.span, tone, trouble.words, y, height);
    if (place === 'lines' && !pieces.some(({ tile }) => tile.bin === 0)) {
      write(this.pen, 'faint', page.about.served ? 'Zoom in for the lines' : 'This file has the lines of a few steps only', 6, y + height / 2, this.width);
    }
    return events;
  }

  band(span, tone, y, height) {
    const [x, width] = this.extent(span);
    fillBox(this.pen, tone, x, y, width, height, 0.14);
    hatchBox(this.pen, tone, x, y, width, height, 0.45);
    fillBox(this.pen, tone, x, y, 2, height);
  }

  caption(span, tone, words, y, height) {
    const [x, width] = this.extent(span);
    if (width > 70) write(this.pen, tone, words, Math.max(x, 0) + 9, y + height / 2, width - 16, 'card');
  }

  area(pieces, place, y, height) {
    if (!pieces.length) return;
    const columns = Math.ceil(this.width);
    const { levels, untimed } = columnsOf(pieces, this.view.from, this.view.to, columns);
    const fill = (tone, shares) => {
      const { pen } = this;
      pen.beginPath();
      pen.moveTo(0, y + height);
      shares.forEach((share, at) => {
        const top = y + height - (share > 1e-9 ? Math.max(LEAST_HEIGHT, Math.min(1, share) * height) : 0);
        pen.lineTo((at * this.width) / columns, top);
        pen.lineTo(((at + 1) * this.width) / columns, top);
      });
      pen.lineTo(this.width, y + height);
      pen.fillStyle = colour(tone);
      pen.fill();
    };
    // Launches with no times hang from the top, so that nobody reads them as busy time.
    const most = greatest(untimed);
    if (most) untimed.forEach((launches, at) => launches && fillBox(this.pen, 'calls', at, y, 1, Math.max(LEAST_HEIGHT, (0.3 * height * launches) / most)));
    const tones = place === 'host' ? ['waits', 'waits', 'calls'] : ['kernels', 'communication', 'transfers'];
    for (const level of [2, 1, 0]) {
      // A level shows only where it is above the next, or its edge would tint that one's.
      fill(tones[level], levels[level].map((share, at) => (level === 0 || share > levels[level - 1][at] + 1e-9 ? share : 0)));
    }
  }

  /** Names the events that are wide enough in an area, unless they would overlap. */
  labelLong(events, y) {
    let free = -Infinity;
    for (const event of events) {
      const [x, width] = this.extent([event.start, event.end]);
      if (width < 40 || x < free) continue;
      write(this.pen, event.kind.activity === 'call' ? 'ink' : 'on-colour', event.kind.label, Math.max(x, 0) + 4, y, width - 8);
      free = x + width - 1;
    }
  }

  /** Returns an event's box as [x, y, width, height]. */
  box(row, event, y) {
    const height = row.height / subRowCount(row);
    const [x, width] = this.extent([event.start, event.end]);
    return [x, y + (row.owner.open ? subRowOf(row, event) * height : 0), width, height - (row.owner.open ? 1 : 0)];
  }

  event(row, event, y) {
    const [x, top, width, height] = this.box(row, event, y);
    const { activity, label } = event.kind;
    if (!event.isTimed) return fillBox(this.pen, 'calls', x, top, 1, height / 3);
    fillBox(this.pen, ACTIVITY_TONES[activity], x, top, width > 3 ? width - 1 : Math.max(width, 1), height, clamp(width, 0.55, 1));
    if (width < 28 || height < 11) return;
    write(this.pen, ['range', 'line', 'call'].includes(activity) ? 'ink' : 'on-colour', activity === 'line' ? fitLine(label, (width - 8) / LETTER_PIXELS) : label, Math.max(x, 0) + 4, top + height / 2, width - 8);
  }

  steps({ owner, height }, y) {
    const runs = page.steps?.runsOf(owner.key) ?? [];
    let free = -Infinity;
    for (const step of runs.flatMap((run) => run.within(this.view.from, this.view.to))) {
      const [x, width] = this.extent([step.start, step.end]);
      if (x < free && width < 3 && step.remark !== 'slow') continue;
      free = x + 3;
      const tone = step.remark === 'slow' ? 'hot' : 'accent';
      fillBox(this.pen, tone, x, y + 3, width > 3 ? width - 1.5 : 2, height - 4, step.remark === 'slow' ? 0.45 : 0.15);
      const text = width > 170 ? `Step ${step.number}, ${duration(step.duration)}${step.remark ? `, ${step.remark}` : ''}` : String(step.number);
      if (this.pen.measureText(text).width + 7 < width) write(this.pen, 'ink', text, Math.max(x, 0) + 4, y + 1 + height / 2);
    }
    const stop = stopOf(owner);
    if (!stop || !this.isInView(stop.span)) return [];
    const [x, width] = this.extent(stop.span);
    fillBox(this.pen, stop.isCause ? 'bad' : 'wary', x, y + 3, Math.max(width, 3), height - 4);
    write(this.pen, 'card', stop.words, Math.max(x, 0) + 6, y + 1 + height / 2, width - 12);
    return [];
  }

  series({ gauge, height }, y) {
    const { pen } = this;
    for (const { span, value } of gauge.within(this.view.from, this.view.to)) {
      const [x, width] = this.extent(span);
      const top = y + height - Math.max(1, (height - 2) * value / (gauge.most || 1));
      const [left, right] = [Math.round(x), Math.round(x + width)];
      fillBox(pen, 'series', left, top, right - left, y + height - top, 0.3);
      fillBox(pen, 'series', left, top, Math.max(1, right - left), 1.5);
    }
    return [];
  }

  /** Joins a command to the call that launched it. */
  launch(event, fromY, [x, y, , height]) {
    const { pen } = this;
    pen.beginPath();
    pen.moveTo(this.view.share(event.launch) * this.width, fromY);
    pen.lineTo(x, y + height / 2);
    pen.strokeStyle = colour('ink');
    pen.stroke();
  }

  outline([x, y, width, height]) {
    Object.assign(this.pen, { strokeStyle: colour('ink'), lineWidth: 1.5 });
    this.pen.strokeRect(x - 0.5, y, Math.max(width, 1) + 1, height);
    this.pen.lineWidth = 1;
  }

  /** Dims all but the selected span. */
  selection(span, height) {
    const [x, width] = this.extent(span);
    fillBox(this.pen, 'card', 0, AXIS_HEIGHT, Math.max(x, 0), height, 0.55);
    fillBox(this.pen, 'card', x + width, AXIS_HEIGHT, this.width, height, 0.55);
    for (const edge of [x - 1, x + width]) fillBox(this.pen, 'accent', edge, 0, 1.5, height);
  }
}
