// The flame graph: each frame stands above those that it called, and is as wide as its time.

/** Each measure's key, its name on a button and in a sentence, and its format. */
const MEASURES = [
  ['device', 'Device', 'device time', duration],
  ['idle', 'Idle', 'idle time', duration],
  ['startup', 'Start-up', 'idle time of start-up', duration],
  ['launches', 'Launches', 'launches', count],
];

/** Each kind of frame has a colour, a name, and perhaps a table in which it has a row. */
const FRAME_KINDS = new Map([
  ['own', ['own', 'Your code', 'lines']],
  ['library', ['library', 'Libraries']],
  ['backward', ['backward', 'Backward pass']],
  ['operator', ['operator', 'Operators', 'operators']],
  ['kernel', ['kernel', 'Kernels', 'kernels']],
  ['communication', ['collective', 'Collectives', 'kernels']],
  ['transfer', ['transfer', 'Transfers']],
  ['idle', ['library', null]],
]);

const FRAME_HEIGHT = 20;
const NARROWEST_FRAME = 0.001;
const NARROWEST_LABEL = 30;
const LINKED_ROWS = 8;

/** A narrow frame drops what it shares with its neighbours. */
function fitFrame({ kind, label }, letters) {
  if (kind === 'own') return fitLine(label, letters);
  return kind === 'operator' && label.length > letters ? label.replace(/^\w+::/, '') : label;
}

class FlameGraph {
  constructor(data) {
    Object.assign(this, { data, words: [], zoomed: null, current: null });
    this.sites = data.sites.map(([kind, label, whole]) => ({ kind, label, whole, text: `${label} ${whole}`.toLowerCase() }));
    this.measures = MEASURES.map(([key, name, words, format]) => ({ key, name, words, format, total: sum(data[key]) })).filter(({ total }) => total > 0);
    // It opens on whichever of device and idle time is longer, and with no device times on the launches.
    const hasTimes = this.measures.some(({ key }) => key === 'device');
    const timed = this.measures.filter(({ key }) => key === 'device' || (key === 'idle' && hasTimes)).sort((a, b) => b.total - a.total);
    this.measure = this.measures.find(({ key }) => key === FlameGraph.chosenMeasure) ?? timed[0] ?? this.measures.at(-1);
    this.hasLibraries = !this.sites.some((site) => site.kind === 'own');
    this.graph = h('div.frames', {
      tabindex: 0,
      role: 'application',
      'aria-label': 'Flame graph. The arrow keys move from frame to frame, Enter zooms to one, and Escape zooms out.',
      onkeydown: (event) => this.type(event),
      onpointerleave: hideTip,
      onblur: hideTip,
    });
    this.buttons = this.measures.map((measure) => button([measure.name, ' ', h('span.hint', {}, measure.format(measure.total))], () => this.use(measure)));
    this.libraries = h('input', { type: 'checkbox', onchange: () => this.showLibraries(this.libraries.checked) });
    this.search = searchBox('the flame graph', (words) => this.find(words), (found) => (found ? `${percent(found / this.measure.total)} of the ${this.measure.words}` : 'No frame matches'));
    this.key = h('div');
    this.detail = h('p.picked', { role: 'status', hidden: '' });
    this.tools = this.search.elements;
    this.body = h('div.flame', {},
      h('div.controls', {}, h('span.buttons', { role: 'group', 'aria-label': 'Width of a frame' }, this.buttons), h('label', {}, this.libraries, ' Frames of libraries')),
      this.graph,
      h('div.under', {}, this.key, h('span.hint', {}, data.processes > 1 && `Summed over ${count(data.processes)} processes. `, 'Choose a frame to zoom to it.')),
      this.detail,
      data.cut > 0 && h('p.cut', {}, `Left out of this page: the ${count(data.cut)} lightest frames, whose time counts for their callers.`));
    this.showLibraries(this.hasLibraries);
    // The labels depend on the width. The height is set by drawing, so it is not what is observed.
    const ruler = this.body.appendChild(h('div.ruler'));
    new ResizeObserver(() => requestAnimationFrame(() => this.draw())).observe(ruler);
  }

  use(measure) {
    this.measure = measure;
    FlameGraph.chosenMeasure = measure.key;
    this.showLibraries(this.hasLibraries);
  }

  showLibraries(hasLibraries) {
    this.hasLibraries = this.libraries.checked = hasLibraries;
    this.build();
    this.search.again();
  }

  /** Without libraries, a stack has the user's frames, the operator that they call, and its end. */
  build() {
    const { back, site, [this.measure.key]: own } = this.data;
    const frame = (parent, at) => ({ parent, site: at, value: 0, children: new Map(), depth: parent ? parent.depth + 1 : 0 });
    const copies = [frame(null, { kind: 'library', label: `All ${this.measure.words}`, text: '' })];
    for (let at = 1; at < site.length; at++) {
      const [parent, here] = [copies[at - back[at]], this.sites[site[at]]];
      const isHidden = !this.hasLibraries && (here.kind === 'library' || (here.kind === 'operator' && parent.site.kind === 'operator'));
      if (!isHidden && !parent.children.has(here)) parent.children.set(here, frame(parent, here));
      copies.push(isHidden ? parent : parent.children.get(here));
    }
    copies.forEach((copy, at) => {
      for (let above = own[at] ? copy : null; above; above = above.parent) above.value += own[at];
    });
    for (const copy of new Set(copies)) copy.children = [...copy.children.values()].filter((child) => child.value > 0).sort((a, b) => b.value - a.value);
    this.root = this.zoomed = this.current = copies[0];
    this.detail.hidden = true;
    this.buttons.forEach((element, at) => { element.ariaPressed = this.measures[at] === this.measure; });
  }

  /** Marks the frames that have all the words, and returns the sum of the outermost of those. */
  find(words) {
    this.isMatch = (frame) => words.length > 0 && frame.parent !== null && hasAll(frame.site.text, words);
    const total = () => {
      let [found, open] = [0, [this.root]];
      for (let frame; (frame = open.pop());) {
        if (this.isMatch(frame)) found += frame.value;
        else frame.children.forEach((child) => open.push(child));
      }
      return found;
    };
    if (words.length && !total() && !this.hasLibraries && this.sites.some(({ kind, text }) => ['library', 'operator'].includes(kind) && hasAll(text, words))) {
      this.hasLibraries = this.libraries.checked = true;
      this.build();
    }
    this.graph.classList.toggle('searched', words.length > 0);
    this.draw();
    return total();
  }

  draw() {
    const pixels = this.graph.clientWidth;
    this.boxes = new Map();
    const place = (frame, x, width) => {
      const element = h('div.frame', {
        class: `${FRAME_KINDS.get(frame.site.kind)[0]}${this.isMatch(frame) ? ' match' : ''}${frame.depth < this.zoomed.depth ? ' above' : ''}`,
        style: { left: along(x), width: along(width), top: `${frame.depth * FRAME_HEIGHT}px` },
        onclick: () => this.zoom(frame),
        onpointermove: (event) => showTip(event.clientX, event.clientY, this.describe(frame)),
      }, width * pixels > NARROWEST_LABEL && h('span', {}, fitFrame(frame.site, (width * pixels - 8) / LETTER_PIXELS)));
      this.boxes.set(frame, { element, x });
    };
    for (let above = this.zoomed.parent; above; above = above.parent) place(above, 0, 1);
    for (let open = [[this.zoomed, 0]]; open.length;) {
      let [frame, x] = open.pop();
      place(frame, x, frame.value / this.zoomed.value);
      for (const child of frame.children.filter(({ value }) => value >= NARROWEST_FRAME * this.zoomed.value)) {
        open.push([child, x]);
        x += child.value / this.zoomed.value;
      }
    }
    const frames = [...this.boxes.keys()];
    restyle(replace(this.graph, [...this.boxes.values()].map((box) => box.element)), { height: `${(greatest(frames.map((frame) => frame.depth)) + 1) * FRAME_HEIGHT}px` });
    this.boxes.get(this.current)?.element.classList.add('current');
    const kinds = new Set(frames.filter((frame) => frame.parent).map((frame) => frame.site.kind));
    replace(this.key, legend([...FRAME_KINDS].map(([kind, [tone, name]]) => kinds.has(kind) && name && [tone, name])));
  }

  describe({ site, value }) {
    const { format, words, total } = this.measure;
    return [site.label, `${format(value)}, ${percent(value / total)} of the ${words}`];
  }

  zoom(frame) {
    this.zoomed = this.current = frame;
    this.draw();
    const { kind, label, whole } = frame.site;
    const [, , table] = FRAME_KINDS.get(kind);
    this.detail.hidden = !frame.parent;
    const hasRow = table && page.views.get(table)?.has(table, whole);
    replace(this.detail,
      hasRow ? rowLink(label, table, whole) : h('span.name', {}, label), `: ${this.describe(frame)[1]}.`,
      kind !== 'kernel' && whole !== label && [' ', h('span.hint.name', {}, whole)], ' ',
      link('Zoom out', () => {
        this.zoom(this.root);
        this.graph.focus();
      }));
  }

  type(event) {
    if (event.altKey || event.metaKey || event.ctrlKey) return;
    const { current, boxes } = this;
    const row = [...boxes.keys()].filter((frame) => frame.depth === current.depth).sort((a, b) => boxes.get(a).x - boxes.get(b).x);
    const moves = new Map([
      ['ArrowLeft', row[row.indexOf(current) - 1]], ['ArrowRight', row[row.indexOf(current) + 1]],
      ['ArrowUp', current.parent], ['ArrowDown', current.children.find((child) => boxes.has(child))], ['Home', this.root],
    ]);
    if (moves.has(event.key)) this.current = moves.get(event.key) ?? current;
    else if (event.key === 'Enter' || event.key === ' ') this.zoom(current);
    else if (event.key === 'Escape') this.zoom(this.root);
    else return;
    event.preventDefault();
    this.draw();
    const { element } = this.boxes.get(this.current);
    element.scrollIntoView({ block: 'nearest' });
    const { left, bottom } = element.getBoundingClientRect();
    showTip(left, bottom - 12, this.describe(this.current));
  }

  /** Marks a row's frames, in a measure in which they have any time. */
  reveal(whole) {
    this.search.set(whole);
    for (const measure of [this.measure, ...this.measures]) {
      if (measure !== this.measure) this.use(measure);
      if (this.find([whole.toLowerCase()])) break;
    }
    bringUp(this.body.closest('section'), this.graph);
  }

  /** Returns the lines of a kernel, or the kernels of a line, for its row in `table`. */
  linksOf(table, whole) {
    const [mine, other] = table === 'lines' ? [0, 1] : [1, 0];
    if (!this.sites.some((site) => site.whole === whole)) return null;
    const pairs = this.data.pairs.filter((pair) => this.sites[pair[mine]].whole === whole);
    const row = (pair) => {
      const { kind, label, whole: name } = this.sites[pair[other]];
      const [, , target] = FRAME_KINDS.get(kind);
      return [h('span', {}, target ? rowLink(label, target, name) : h('span.name', {}, label)), count(pair[2]), pair[3] === null ? '–' : duration(pair[3])];
    };
    const heading = `${table === 'lines' ? 'Launches' : 'Launched at'}${this.data.processes > 1 ? ', in all processes' : ''}`;
    const list = h('div');
    const show = (limit) => replace(list,
      pairs.length > 0 && plainTable(heading, [heading, 'Count', 'Device'], pairs.slice(0, limit).map(row)),
      h('p.more', {},
        pairs.length > limit && [link(`Show ${count(pairs.length - limit)} more`, () => show(Infinity).querySelectorAll('a')[limit]?.focus()), ' · '],
        link('Show in the flame graph', () => this.reveal(whole)),
        this.data.cutPairs > 0 && ' · The smallest may be left out of this page.'));
    return show(LINKED_ROWS);
  }
}
