// What the zoomable charts share: the part in view, and a canvas that keeps itself drawn.

const ZOOM_STEP = 2;
const PAN_SHARE = 0.2;
/** A small letter is about this wide. */
const LETTER_PIXELS = 6.2;
const CANVAS_FONT = '11px Inter, system-ui, -apple-system, "Segoe UI", Roboto, sans-serif';

/** The part of an axis from `min` to `max` that is in view, which is at least `least` long. */
class Viewport {
  constructor(min, max, least, onchange) {
    Object.assign(this, { min, max, least, onchange, from: min, to: max });
  }

  get length() {
    return this.to - this.from;
  }

  /** Converts between a value and its share of the width. */
  share(value) {
    return (value - this.from) / this.length;
  }

  at(share) {
    return this.from + share * this.length;
  }

  show(from, to) {
    const length = Math.min(Math.max(to - from, this.least), this.max - this.min);
    this.from = clamp((from + to - length) / 2, this.min, this.max - length);
    this.to = this.from + length;
    this.onchange();
  }

  /** The value `fixed` stays where it is. */
  zoom(factor, fixed = this.at(0.5)) {
    const scale = Math.max(1 / factor, Math.min(1, this.least / this.length));
    this.show(fixed - (fixed - this.from) * scale, fixed + (this.to - fixed) * scale);
  }

  pan(share) {
    this.show(this.at(share), this.at(share + 1));
  }

  include(value) {
    if (value < this.from || value > this.to) this.pan(this.share(value) - 0.5);
  }

  /** A plain wheel scrolls the page. A pinch arrives as a wheel with Ctrl. */
  wheel(event, { left, width }) {
    const pixels = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 30;
    if (event.ctrlKey || event.metaKey) {
      this.zoom(Math.exp(clamp(-event.deltaY * pixels / 100, -0.5, 0.5)), this.at((event.clientX - left) / width));
    } else if (event.shiftKey || Math.abs(event.deltaX) > Math.abs(event.deltaY)) {
      this.pan(((event.deltaX || event.deltaY) * pixels) / width);
    } else {
      return;
    }
    event.preventDefault();
  }

  /** Returns whether the key is one that zooms or pans. */
  type(key, cursor) {
    const fixed = cursor >= this.from && cursor <= this.to ? cursor : undefined;
    if ('+=wW'.includes(key)) this.zoom(ZOOM_STEP, fixed);
    else if ('-_sS'.includes(key)) this.zoom(1 / ZOOM_STEP, fixed);
    else if ('aAdD'.includes(key)) this.pan('aA'.includes(key) ? -PAN_SHARE : PAN_SHARE);
    else if (key === '0') this.show(this.min, this.max);
    else return false;
    return true;
  }

  buttons(noun) {
    return [
      button('−', () => this.zoom(1 / ZOOM_STEP), { 'aria-label': `Zoom ${noun} out` }),
      button('+', () => this.zoom(ZOOM_STEP), { 'aria-label': `Zoom ${noun} in` }),
    ];
  }
}

/** A canvas that calls `paint(pen, width, height)` when it is asked to, resized or given new colours. */
class Surface {
  constructor(attributes, paint) {
    Object.assign(this, { element: h('canvas', attributes), paint, isDue: false });
    new ResizeObserver(() => this.draw()).observe(this.element);
    themeListeners.add(() => this.redraw());
  }

  get box() {
    return this.element.getBoundingClientRect();
  }

  redraw() {
    if (this.isDue) return;
    this.isDue = true;
    requestAnimationFrame(() => this.draw());
  }

  draw() {
    this.isDue = false;
    const { element, box: { width, height } } = this;
    if (!width || !height) return;
    Object.assign(element, { width: Math.round(width * devicePixelRatio), height: Math.round(height * devicePixelRatio) });
    const pen = element.getContext('2d');
    pen.scale(element.width / width, element.height / height);
    Object.assign(pen, { font: CANVAS_FONT, textBaseline: 'middle' });
    this.paint(pen, width, height);
  }
}

function fillBox(pen, tone, x, y, width, height, alpha = 1) {
  Object.assign(pen, { fillStyle: colour(tone), globalAlpha: alpha });
  pen.fillRect(x, y, width, height);
  pen.globalAlpha = 1;
}

/** Stripes stand for time of which the trace knows nothing, or for work that never ended. */
function hatchBox(pen, tone, x, y, width, height, alpha = 0.5) {
  pen.save();
  pen.beginPath();
  pen.rect(x, y, width, height);
  pen.clip();
  pen.beginPath();
  for (let from = Math.floor((x - height) / 7) * 7; from < x + width; from += 7) {
    pen.moveTo(from, y + height);
    pen.lineTo(from + height, y);
  }
  Object.assign(pen, { strokeStyle: colour(tone), globalAlpha: alpha });
  pen.stroke();
  pen.restore();
}

/** Where there is no room for `step (app/train.py:25)`, its end tells it apart: `train.py:25`, or `:25`. */
function fitLine(label, letters) {
  const [, file, line] = label.match(/([^/(]+)(:\d+)\)?$/) ?? [];
  return !file || label.length <= letters ? label : file.length + line.length <= letters ? file + line : line;
}

/** Writes as much of a text as fits in `room`, on a plate of the colour `ground` if one is given. */
function write(pen, tone, text, x, y, room = Infinity, ground = null) {
  const needed = pen.measureText(text).width;
  const letters = Math.floor((text.length * room) / needed) - 2;
  if (needed > room && letters < 3) return;
  const shown = needed > room ? `${text.slice(0, letters)}…` : text;
  if (ground) fillBox(pen, ground, x - 3, y - 7, pen.measureText(shown).width + 6, 14, 0.9);
  pen.fillStyle = colour(tone);
  pen.fillText(shown, x, y + 0.5, room === Infinity ? undefined : room);
}
