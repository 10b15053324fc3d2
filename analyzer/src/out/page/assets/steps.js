// The chart of steps: a bar for each step of a process, split by where its time went.

/** So many processes are drawn at a time. The reader chooses the last of them. */
const SHOWN_RUNS = 4;

/** A bar that is over so many times the usual step is cut off, and labelled. */
const TALLEST_STEP = 4;
const LABELLED_STEPS = 8;

const STEP_AXIS = { left: 58, bottom: 20, top: 16, gap: 10 };

/** One process's steps. With a `stride` over 1, it has only the slowest of each so many. */
class Run {
  constructor(raw, index) {
    Object.assign(this, { index, owner: raw.owner, order: raw.order, name: raw.name, first: raw.first, count: raw.count });
    [this.usual] = this.decode(raw.usual);
    this.load(raw);
  }

  load({ steps, stride }) {
    Object.assign(this, { stride, steps: this.decode(steps) });
  }

  decode(columns) {
    let end = 0;
    return accumulate(columns.number).map((number, at) => {
      const parts = Object.fromEntries(STEP_PARTS.map(([key]) => [key, columns[key][at]]));
      const [start, length] = [end + columns.gap[at], sum(Object.values(parts))];
      end = start + length;
      return { run: this, number, start, end, duration: length, parts: parts.compute === null ? null : parts, launches: columns.launches[at], remark: columns.remark[at] };
    });
  }

  within(from, to) {
    return this.steps.slice(firstWhere(this.steps, (step) => step.end > from), firstWhere(this.steps, (step) => step.start > to));
  }

  /** Returns the step that stands for a number. */
  near(number) {
    return this.steps[clamp(Math.floor((number - this.first) / this.stride), 0, this.steps.length - 1)];
  }

  /** Returns the numbers that a step's bar covers. */
  slot(step) {
    const from = step.number - ((step.number - this.first) % this.stride);
    return [from, Math.min(from + this.stride, this.first + this.count)];
  }
}

function describeStep({ run, number, duration: length, parts, launches, remark }) {
  const shares = parts ? STEP_PARTS.filter(([key]) => parts[key] > 0).map(([key, , name]) => `${name} ${duration(parts[key])}`) : ['Some of its commands have no device times'];
  const owner = page.steps.runs.length > 1 ? ` of ${run.name.toLowerCase()}` : '';
  return [
    `Step ${number}${owner} took ${duration(length)}${remark && remark !== 'untimed' ? ` (${remark})` : ''}`,
    ...shares,
    counted(launches, 'launch', 'launches'),
    run.stride > 1 && `It is the slowest of ${count(run.stride)} steps`,
  ];
}

class StepChart {
  /** The runs come with those that the verdict is about first. */
  constructor({ runs, cut }) {
    Object.assign(this, { runs: runs.map((run, index) => new Run(run, index)), cursor: null, chosen: null });
    this.byOwner = Map.groupBy(this.runs, (run) => run.owner);
    this.shown = this.runs.slice(0, runs.length > SHOWN_RUNS ? 2 : SHOWN_RUNS).sort((a, b) => a.order - b.order);
    const [first, end] = [Math.min(...this.runs.map((run) => run.first)), greatest(this.runs.map((run) => run.first + run.count))];
    this.view = new Viewport(first, end, 4, () => this.surface.redraw());
    this.surface = new Surface({
      class: 'bars',
      tabindex: 0,
      role: 'application',
      'aria-label': 'Steps. The arrow keys move from step to step and from rank to rank, Enter chooses one, and plus and minus zoom.',
      onpointermove: (event) => this.move(event),
      onclick: (event) => this.move(event) && this.choose(this.cursor),
      onpointerleave: () => this.point(null),
      onblur: () => this.point(null),
      onwheel: (event) => this.view.wheel(event, this.plotBox()),
      onkeydown: (event) => this.type(event),
    }, (...frame) => this.paint(...frame));
    this.comparison = h('div.comparison', { hidden: '' });
    this.note = h('span.hint');
    const steps = this.runs.flatMap((run) => run.steps);
    const parts = STEP_PARTS.filter(([key]) => steps.some((step) => step.parts?.[key] > 0)).map(([, tone, name]) => [tone, name]);
    this.element = h('div.steps', {},
      this.surface.element,
      h('div.under', {}, legend([...parts, steps.some((step) => !step.parts) && ['.hatched', 'No device times'], steps.some((step) => step.remark === 'slow') && ['hot', 'Slow'], ['.dashed', 'Usual step']]), this.note),
      cutNote(cut, 'process', 'processes'),
      this.comparison);
    const others = this.runs.toSorted((a, b) => a.order - b.order);
    this.tools = [
      runs.length > SHOWN_RUNS && picker('Add', ['a rank…', ...others.map((run) => run.name)], (at) => at > 0 && this.show(others[at - 1])),
      end - first > 40 && h('span.buttons', {}, this.view.buttons('the steps')),
    ];
    this.layOut();
  }

  runsOf(owner) {
    return this.byOwner.get(owner) ?? [];
  }

  stepAt(owner, time) {
    return this.runsOf(owner).flatMap((run) => run.within(time, time))[0];
  }

  show(run) {
    if (!this.shown.includes(run)) this.shown = [...this.shown.slice(0, SHOWN_RUNS - 1), run];
    this.layOut();
  }

  layOut() {
    this.rowHeight = this.shown.length > 1 ? 84 : 124;
    restyle(this.surface.element, { height: `${this.shown.length * (this.rowHeight + STEP_AXIS.gap) + STEP_AXIS.bottom - STEP_AXIS.gap}px` });
    const stride = greatest(this.shown.map((run) => run.stride));
    replace(this.note, stride > 1 && `Each bar is the slowest of ${count(stride)} steps. `, this.shown.some((run) => run.steps[0].remark === 'warm-up') && 'Pale bars are warm-up. ', 'Choose a step to compare it with the usual one.');
    this.surface.redraw();
    for (const run of this.shown.filter((own) => page.about.served && own.stride > 1 && !own.wasAsked)) {
      run.wasAsked = true;
      ask('steps.json', run.index).then((response) => response.json()).then((all) => {
        run.load(all);
        this.layOut();
        page.timeline?.redraw();
      }).catch((error) => announce(error.message));
    }
  }

  plotBox() {
    const { left, top, width } = this.surface.box;
    return { left: left + STEP_AXIS.left, top, width: width - STEP_AXIS.left };
  }

  /** Returns the bars { step, x, width } of a run. Of the steps that share a pixel, the slowest stands. */
  bars(run, width) {
    const bars = [];
    const index = (number) => clamp(Math.floor((number - run.first) / run.stride), 0, run.steps.length);
    for (const step of run.steps.slice(index(this.view.from), index(this.view.to) + 1)) {
      const [left, right] = run.slot(step).map((number) => clamp(this.view.share(number), 0, 1) * width);
      const bar = right - left < 2 ? { step, x: Math.floor(left), width: Math.ceil(right) - Math.floor(left) } : { step, x: left, width: right - left };
      if (bars.at(-1)?.x !== bar.x) bars.push(bar);
      else if (step.duration > bars.at(-1).step.duration) bars[bars.length - 1] = { ...bar, width: Math.max(bar.width, bars.at(-1).width) };
    }
    return bars.filter((bar) => bar.width > 0);
  }

  paint(pen, whole, height) {
    const width = whole - STEP_AXIS.left;
    const tallest = (run) => Math.min(TALLEST_STEP * run.usual.duration, greatest(run.steps.map((step) => (step.remark === 'warm-up' ? 0 : step.duration))));
    const top = 1.08 * greatest(this.shown.map(tallest)) || 1;
    pen.translate(STEP_AXIS.left, 0);
    this.drawn = this.shown.map((run) => this.bars(run, width));
    this.shown.forEach((run, at) => this.paintRun(pen, run, this.drawn[at], { y: at * (this.rowHeight + STEP_AXIS.gap), width, top }));
    const gap = roundUp((this.view.length * (String(Math.round(this.view.to)).length * 8 + 24)) / width);
    pen.textAlign = 'center';
    for (let number = Math.ceil(this.view.from / gap) * gap; number < this.view.to; number += gap) {
      const x = this.view.share(number + 0.5) * width;
      if (x < width - 4 * String(number).length) write(pen, 'faint', String(number), x, height - 8);
    }
    pen.textAlign = 'right';
    write(pen, 'faint', 'Step', -14, height - 8);
  }

  paintRun(pen, run, bars, { y, width, top }) {
    const [bottom, scale] = [y + this.rowHeight, (this.rowHeight - STEP_AXIS.top) / top];
    const taken = [];
    if (this.runs.length > 1) {
      pen.font = `600 ${CANVAS_FONT}`;
      write(pen, 'ink', run.name, -STEP_AXIS.left, y + 6);
      taken.push([-STEP_AXIS.left, pen.measureText(run.name).width - STEP_AXIS.left]);
      pen.font = CANVAS_FONT;
    }
    for (const { step, x, width: room } of bars) {
      const inset = room > 5 ? Math.max(0.5, room * 0.08, (room - 64) / 2) : 0;
      const [left, wide, tall] = [x + inset, room - 2 * inset, Math.min(step.duration, top) * scale];
      let edge = bottom;
      for (const [key, tone] of step.parts ? STEP_PARTS : []) {
        const length = (step.parts[key] / step.duration) * tall;
        fillBox(pen, tone, left, edge -= length, wide, length, step.remark === 'warm-up' ? 0.5 : 1);
      }
      if (!step.parts) {
        fillBox(pen, 'calls', left, bottom - tall, wide, tall, wide > 3 ? 0.2 : 0.6);
        if (wide > 3) hatchBox(pen, 'calls', left, bottom - tall, wide, tall);
        fillBox(pen, 'calls', left, bottom - tall, wide, 1.5);
      }
      if (step.remark === 'slow') fillBox(pen, 'hot', left - (wide < 3 ? 1 : 0), bottom - tall - 3, Math.max(wide, 3), 3);
    }
    // The tallest of the bars that are cut off get their labels first.
    for (const { step, x, width: room } of bars.filter((bar) => bar.step.duration > top).sort((a, b) => b.step.duration - a.step.duration).slice(0, LABELLED_STEPS)) {
      const text = `↑${duration(step.duration)}${step.remark === 'warm-up' && room > 120 ? ', warm-up' : ''}`;
      const length = pen.measureText(text).width;
      const left = Math.min(x + Math.max(0, (room - Math.max(length, 64)) / 2), width - length);
      if (taken.some((span) => overlap(span, [left - 2, left + length + 2]) > 0)) continue;
      taken.push([left, left + length]);
      write(pen, 'faint', text, left, y + 6);
    }
    fillBox(pen, 'other', 0, bottom, width, 1);
    const usualY = Math.round(bottom - run.usual.duration * scale);
    for (let x = 0; x < width; x += 7) fillBox(pen, 'ink', x, usualY, 4, 1, 0.55);
    pen.textAlign = 'right';
    write(pen, 'faint', duration(run.usual.duration), -6, usualY);
    if (bottom - usualY > 16) write(pen, 'faint', '0', -6, bottom - 3);
    pen.textAlign = 'left';
    for (const [step, tone] of [[this.chosen, 'accent'], [this.cursor, 'ink']].filter(([own]) => own?.run === run)) {
      const [left, right] = run.slot(step).map((number) => this.view.share(number) * width);
      const tall = Math.min(step.duration, top) * scale;
      Object.assign(pen, { strokeStyle: colour(tone), lineWidth: tone === 'accent' ? 2 : 1 });
      if (right > 0 && left < width) pen.strokeRect(Math.max(left, 0), bottom - tall - 2, Math.max(Math.min(right, width) - Math.max(left, 0), 2), tall + 2);
      pen.lineWidth = 1;
    }
  }

  point(step) {
    this.cursor = step;
    this.surface.redraw();
    if (!step) return hideTip();
    const { left, top, width } = this.plotBox();
    const x = left + this.view.share(step.run.slot(step)[1]) * width;
    return showTip(x, top + this.shown.indexOf(step.run) * (this.rowHeight + STEP_AXIS.gap) + this.rowHeight - 14, describeStep(step));
  }

  /** Returns whether the pointer is on a bar. Among thin bars it takes the slowest within reach. */
  move(event) {
    const { left, top } = this.plotBox();
    const row = clamp(Math.floor((event.clientY - top) / (this.rowHeight + STEP_AXIS.gap)), 0, this.shown.length - 1);
    const x = event.clientX - left;
    const near = this.drawn?.[row]?.filter((bar) => Math.abs(bar.x + bar.width / 2 - x) <= Math.max(bar.width / 2, REACH_PIXELS)) ?? [];
    this.point(near.sort((a, b) => b.step.duration - a.step.duration)[0]?.step ?? null);
    return Boolean(this.cursor);
  }

  type(event) {
    if (event.altKey || event.metaKey || event.ctrlKey) return;
    const now = this.cursor ?? this.chosen ?? this.shown[0].near(this.view.from);
    const run = this.shown.includes(now.run) ? now.run : this.shown[0];
    const beside = (steps) => run.near(now.number + (this.cursor ? steps * run.stride : 0));
    const below = (sign) => this.shown[clamp(this.shown.indexOf(run) + sign, 0, this.shown.length - 1)].near(now.number);
    const leap = Math.ceil(this.view.length / run.stride / 10);
    const target = new Map([
      ['ArrowLeft', beside(-1)], ['ArrowRight', beside(1)], ['PageUp', beside(-leap)], ['PageDown', beside(leap)],
      ['Home', run.steps[0]], ['End', run.steps.at(-1)], ['ArrowUp', below(-1)], ['ArrowDown', below(1)],
    ]).get(event.key);
    if (target) this.view.include(target.number + 0.5);
    if (target) this.point(target);
    else if (event.key === 'Enter' || event.key === ' ') this.choose(now);
    else if (event.key === 'Escape') select(null);
    else if (!this.view.type(event.key, now.number + 0.5)) return;
    event.preventDefault();
  }

  choose(step) {
    this.show(step.run);
    this.view.include(step.number + 0.5);
    page.timeline?.open(step.run.owner);
    page.timeline?.frame([step.start, step.end]);
    select({ span: [step.start, step.end], step });
  }

  /** Follows the page's selection. */
  mark(step) {
    this.chosen = step;
    this.comparison.hidden = !step;
    if (step) replace(this.comparison, comparison(step));
    this.surface.redraw();
  }

  reveal(number) {
    const step = this.runs[0].near(number);
    if (step.number === number) this.choose(step);
    else announce(`This page lacks step ${number}; \`ganalyze view\` has every step.`);
    bringUp(this.element.closest('section'), this.surface.element);
  }
}
