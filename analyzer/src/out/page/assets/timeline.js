// The utilisation chart: a track for each host and device, a cursor, and a part to select.

/** More tracks than this are drawn thin. */
const TALL_TRACKS = 4;

const doing = (track) => (track.host ? 'in calls' : 'busy');

class Timeline {
  constructor({ is: { start, end, step }, items, cut }, about) {
    Object.assign(this, { start, end, step, about, tracks: items, cursor: 0, track: 0, anchor: null });
    this.steps = Math.ceil((end - start) / step);
    this.shares = items.map((track) => h('span.busy', { 'data-doing': doing(track) }));
    this.plots = items.map((track) => this.draw(track));
    this.line = h('div.cursor', { hidden: '' });
    this.band = h('div.band', { hidden: '' });
    this.readout = h('p.readout', { 'aria-live': 'polite' });
    this.actions = h('div.selected', { hidden: '' });
    this.area = h('div.plots', {
      tabindex: 0,
      role: 'application',
      'aria-label': 'Timeline. The arrow keys move the cursor, and with Shift they select.',
      onpointerdown: (event) => this.press(event),
      onpointermove: (event) => this.move(event),
      onpointerup: () => { this.anchor = null; },
      onpointercancel: () => { this.anchor = null; },
      onpointerleave: () => this.rest(),
      onblur: () => this.rest(),
      onkeydown: (event) => this.type(event),
    }, this.plots, h('div.veil', {}, this.band), this.line);
    const label = (track, at) => h('div.label', { title: this.nameOf(track) },
      h('span.who', {}, track.owner && h('b', {}, track.owner, ' '), track.name), this.shares[at]);
    this.element = h('div.timeline', { class: items.length > TALL_TRACKS ? 'thin' : null },
      h('div.chart', {}, h('div.labels', {}, items.map(label)), this.area, this.axis()),
      h('div.under', {}, this.legend(), this.readout),
      this.actions,
      cutNote(cut, 'track'));
    this.select(null);
    this.rest();
  }

  nameOf(track) {
    return track.owner ? `${track.owner}, ${track.name}` : track.name;
  }

  /** When a step starts. The last one can be short. */
  time(step) {
    return Math.min(this.start + step * this.step, this.end);
  }

  place(step) {
    return (this.time(step) - this.start) / (this.end - this.start);
  }

  shareOf(times, from, to) {
    return sum(times.slice(from, to)) / (this.time(to) - this.time(from));
  }

  draw(track) {
    const area = (times, kind) => {
      // Whatever ran stays visible, however brief.
      const height = (step) => times[step] && Math.max(3, 100 * this.shareOf(times, step, step + 1));
      const outline = times.map((_, step) => `V${100 - height(step)}H${1000 * this.place(step + 1)}`);
      return svg('path', { class: kind, d: `M0 100${outline.join('')}V100z` });
    };
    const areas = track.host ? [area(track.busy, 'calls')] : [area(track.busy, 'transfers'), area(track.kernels, 'kernels')];
    return h('div.track', {}, plot(1000, 100, areas));
  }

  axis() {
    const gap = roundUp((this.end - this.start) / 8);
    const ticks = [];
    for (let ns = Math.ceil(this.start / gap) * gap; ns < this.end - gap / 3 && ticks.length < 9; ns += gap) {
      ticks.push(h('span', { style: { left: along((ns - this.start) / (this.end - this.start)) } }, instant(ns, this.end, gap)));
    }
    return h('div.axis', { 'aria-hidden': 'true' }, ticks);
  }

  legend() {
    const entry = (name, label) => h('li', {}, swatch(`var(--${name})`), label);
    return h('ul.legend', {},
      this.tracks.some((track) => track.host) && entry('calls', 'In API calls'),
      this.tracks.some((track) => !track.host) && [entry('kernels', 'Kernels'), entry('transfers', 'Transfers alone')]);
  }

  rest() {
    this.line.hidden = true;
    replace(this.readout, 'Point to read, drag to select.');
  }

  point(step, index) {
    this.cursor = Math.max(0, Math.min(this.steps - 1, step));
    this.track = Math.max(0, Math.min(this.tracks.length - 1, index));
    const [track, at] = [this.tracks[this.track], this.cursor];
    const longest = track.names[track.longest[at]];
    this.line.hidden = false;
    restyle(this.line, { left: along((this.place(at) + this.place(at + 1)) / 2) });
    replace(this.readout,
      h('b', {}, instant(this.time(at), this.end, this.step)),
      ` ${this.nameOf(track)}: ${percent(this.shareOf(track.busy, at, at + 1))} ${doing(track)}`,
      longest !== undefined && ['; longest: ', h('span.name', {}, longest)]);
  }

  move(event) {
    const box = this.area.getBoundingClientRect();
    const across = ((event.clientX - box.left) / box.width) * (this.end - this.start);
    this.point(Math.floor(across / this.step), Math.floor(((event.clientY - box.top) / box.height) * this.tracks.length));
    if (event.buttons === 1) this.extend();
  }

  press(event) {
    if (event.button !== 0) return;
    this.area.setPointerCapture(event.pointerId);
    this.anchor = null;
    this.move(event);
    this.anchor = this.cursor;
    this.select(null);
  }

  type(event) {
    if (event.key === 'Escape') return this.select(null);
    const page = Math.ceil(this.steps / 20);
    const moves = {
      ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1],
      PageUp: [-page, 0], PageDown: [page, 0], Home: [-Infinity, 0], End: [Infinity, 0],
    };
    if (!Object.hasOwn(moves, event.key) || event.altKey || event.metaKey) return;
    event.preventDefault();
    const [across, down] = moves[event.key];
    this.anchor = event.shiftKey ? this.anchor ?? this.cursor : null;
    this.point(this.cursor + across, this.track + down);
    this.extend();
  }

  extend() {
    if (this.anchor === null || this.anchor === this.cursor) return;
    this.select([Math.min(this.anchor, this.cursor), Math.max(this.anchor, this.cursor) + 1]);
  }

  /** Takes a first step and the one after the last, or null. */
  select(steps) {
    const [from, to] = steps ?? [0, this.steps];
    this.tracks.forEach((track, at) => replace(this.shares[at], percent(this.shareOf(track.busy, from, to))));
    this.band.hidden = this.actions.hidden = !steps;
    if (!steps) return;
    const [start, end] = [this.time(from), this.time(to)];
    restyle(this.band, { left: along(this.place(from)), width: along(this.place(to) - this.place(from)) });
    const option = (ns) => instant(ns, this.end, this.step / 10).replace(' ', '');
    const clear = () => {
      this.select(null);
      this.area.focus();
    };
    replace(this.actions,
      h('span', {}, h('b', {}, duration(end - start)), ' selected. For its tables, add ', h('code', {}, `--start ${option(start)} --end ${option(end)}`)),
      this.about.perfetto_ui && perfettoButton('Open this part in Perfetto', this.about, `${start}-${end}`),
      button('Clear', clear));
  }
}
