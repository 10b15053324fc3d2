// The timeline's tracks of device memory and of device metrics. A value holds until the next.

/** These have a track from the start. The others get one when the reader asks for all. */
const USUAL_GAUGES = ['held', 'allocated', 'power_watts', 'clock_mhz'];

class Gauge {
  /** `end` is when its process ended, and `hasTimes` says whether all of that one's commands were timed. */
  constructor({ key, name, unit, device, times, values }, owner, hasTimes) {
    const starts = accumulate(times);
    Object.assign(this, { unit, most: unit === 'share' ? 1 : greatest(values) });
    this.name = Object.keys(owner.devices).length > 1 && owner.devices[device] ? `${name}, ${owner.devices[device][0]}` : name;
    this.points = starts.map((start, at) => ({ span: [start, starts[at + 1] ?? Math.max(start, owner.end)], value: values[at] }));
    this.isUsual = USUAL_GAUGES.includes(key) || (key === 'throttling' && values.some(Boolean)) || (key === 'busy' && !hasTimes);
  }

  within(from, to) {
    return this.points.slice(firstWhere(this.points, ({ span }) => span[1] > from), firstWhere(this.points, ({ span }) => span[0] > to));
  }

  text(value) {
    if (this.unit === 'share') return `${Math.round(100 * value)}%`;
    return this.unit.startsWith('B') ? bytes(value) + this.unit.slice(1) : `${count(Math.round(value))} ${this.unit}`;
  }

  textAt(time) {
    const [point] = this.within(time, time);
    return point ? this.text(point.value) : 'No reading';
  }

  summary(span) {
    const values = this.within(...span).map(({ value }) => value);
    return values.length ? `up to ${this.text(greatest(values))}` : 'no reading';
  }
}

/** The gauges of each process. Those that the page lacks come from the server once they are wanted. */
class Gauges {
  constructor(carried, tiles, onchange) {
    Object.assign(this, { carried, tiles, onchange, known: new Map(), showsAll: false });
  }

  of(owner) {
    if (this.carried && !this.known.has(owner)) {
      const hasTimes = !Object.keys(owner.devices).some((place) => doubtsOf({ owner, place }, this.tiles).some((doubt) => doubt.isUntimed));
      const take = (list) => this.known.set(owner, list.map((raw) => new Gauge(raw, owner, hasTimes)));
      take(this.carried[owner.key] ?? []);
      if (page.about.served) {
        ask('gauges.json', owner.key).then((response) => response.json()).then(take).then(this.onchange).catch((error) => announce(error.message));
      }
    }
    return this.known.get(owner)?.filter((gauge) => this.showsAll || gauge.isUsual) ?? [];
  }

  get hasMore() {
    return [...this.known.values()].flat().some((gauge) => !gauge.isUsual);
  }
}
