// The picture of ranks: a cell for each, coloured by whether it waited or was waited for.

/** Up to so many ranks have cells with words, and up to so many have cells with numbers. */
const WORDY_RANKS = 8;
const NUMBERED_RANKS = 128;
const LISTED_RANKS = 5;

/** The report judges by collectives only if a rank has so many. */
const JUDGED_COLLECTIVES = 4;

/** A cell has its full colour at this share of the time. */
const FULL_SHARE = 0.5;

class RankMap {
  constructor({ ranks, cut, partial }) {
    Object.assign(this, { ranks, current: 0 });
    this.isHang = ranks.some((rank) => rank.role);
    this.hasWaits = ranks.some((rank) => rank.matched);
    // With so few collectives the report compares the kernels' times, which in one step differ by chance.
    this.isTooShort = Boolean(page.selection) && this.hasWaits && ranks.every((rank) => !(rank.matched >= JUDGED_COLLECTIVES));
    if (this.isTooShort) ranks.forEach((rank) => delete rank.straggler);
    const times = ranks.map((rank) => rank.kernels).filter(Boolean).sort((a, b) => a - b);
    this.usualKernels = times[(times.length - 1) >> 1];
    const size = ranks.length <= WORDY_RANKS ? 'wordy' : ranks.length <= NUMBERED_RANKS ? 'numbered' : 'tiny';
    this.cells = ranks.map((rank, at) => this.cell(rank, at, size));
    this.grid = h('div.cells', {
      class: size,
      tabindex: 0,
      role: 'application',
      'aria-label': 'Ranks. The arrow keys move from rank to rank, and Enter shows one in the timeline.',
      onkeydown: (event) => this.type(event),
      onpointerleave: hideTip,
    }, this.cells);
    this.detail = h('p.picked', { role: 'status' });
    this.element = h('div.ranks', {},
      h('div.picture', {}, this.grid, this.legend()),
      this.mostAwaited(),
      this.detail,
      partial && h('p.hint', {}, 'The waits are those of the last collectives of a long run.'),
      cutNote(cut, 'rank'));
    const notable = [(rank) => rank.role && rank.role !== 'waiting', (rank) => rank.straggler];
    this.choose(notable.map((is) => ranks.findIndex(is)).find((at) => at >= 0) ?? 0);
  }

  /** The share of the time that each of those who waited for a rank lost to it. */
  awaitedShare(rank) {
    return rank.awaited / Math.max(1, rank.waiters) / Math.max(1, rank.span);
  }

  /** Returns a colour of the style sheet, and how much of it. */
  tone(rank) {
    if (this.isHang) return rank.role ? (rank.role === 'waiting' ? ['wary', 0.3] : ['bad', 1]) : ['other', 0.2];
    if (rank.straggler) return ['hot', 1];
    if (!this.hasWaits) return ['hot', clamp((rank.kernels ?? 0) / this.usualKernels - 1, 0, FULL_SHARE) || 0];
    if (!rank.matched) return ['other', 0.2];
    const waited = rank.waited / Math.max(1, rank.span);
    const [name, share] = this.awaitedShare(rank) > waited ? ['hot', this.awaitedShare(rank)] : ['communication', waited];
    return [name, 0.55 * Math.min(1, share / FULL_SHARE)];
  }

  cell(rank, at, size) {
    const [name, amount] = this.tone(rank);
    const [first] = rank.waitedFor ?? [];
    const words = rank.words ?? (rank.matched ? `waited ${duration(rank.waited)}${first && first[1] > rank.waited / 2 ? `, most for ${first[0].toLowerCase()}` : ''}`
      : rank.kernels ? `${duration(rank.kernels)} in kernels` : 'has no times');
    return h('div.cell', {
      class: amount === 1 ? 'solid' : null,
      style: { '--tone': `var(--${name})`, '--amount': along(size === 'wordy' ? amount / 2 : amount) },
      onclick: () => this.choose(at),
      onpointermove: (event) => size !== 'wordy' && showTip(event.clientX, event.clientY, [rank.name, capital(words)]),
    }, size === 'wordy' ? [h('b', {}, rank.name, rank.straggler && !this.isHang && ' is late'), h('span', {}, capital(words))] : size === 'numbered' && rank.name.replace(/^\D+/, ''));
  }

  legend() {
    if (this.isHang) return legend([this.ranks.some((rank) => rank.role && rank.role !== 'waiting') && ['bad', 'Keeps the others waiting'], ['.wary-tint', 'Waits in the hang']]);
    if (!this.hasWaits) return legend([['hot', 'Has more kernel time than the median rank']]);
    return legend([['hot', 'Was waited for'], ['.communication-tint', 'Waited; a deeper colour is a longer wait']]);
  }

  mostAwaited() {
    const awaited = this.ranks.filter((rank) => rank.awaited > 0).sort((a, b) => b.awaited - a.awaited).slice(0, LISTED_RANKS);
    if (!awaited.length || this.isHang) return null;
    const row = (rank) => [
      this.rankLink(rank.name),
      h('span.bar', { style: { width: along(rank.awaited / awaited[0].awaited) } }),
      count(rank.waiters),
      duration(rank.awaited / rank.waiters),
      `${count(rank.cameLast)} of ${count(rank.matched)}`,
    ];
    return h('div.awaited', {}, plainTable('Ranks that were waited for most', ['Waited for', '', 'By ranks', 'Each for', 'Came last in'], awaited.map(row)));
  }

  rankLink(name, label = name) {
    return link(label, () => this.reveal(name) || page.timeline?.reveal(name));
  }

  choose(at) {
    this.current = clamp(at, 0, this.ranks.length - 1);
    const rank = this.ranks[this.current];
    const awaited = new Set(this.isHang ? [] : rank.waitedFor?.filter(([, ns]) => ns >= rank.waited / 10).map(([name]) => name));
    this.cells.forEach((cell, index) => {
      cell.classList.toggle('current', index === this.current);
      cell.classList.toggle('named', awaited.has(this.ranks[index].name));
    });
    const waits = rank.waitedFor?.map(([name, ns], index) => [index ? ', ' : ': ', `${duration(ns)} for `, this.rankLink(name, name.toLowerCase())]);
    const steps = page.steps?.runs.find((run) => run.name === rank.name);
    replace(this.detail,
      h('b', {}, rank.name), rank.host && ` on ${rank.host}`,
      rank.words && ` ${rank.words}.${rank.matched || rank.kernels ? ' Before that, it' : ''}`,
      rank.matched ? [` ${rank.waited ? `waited ${duration(rank.waited)}` : 'never waited'} in ${counted(rank.matched, 'collective')}`, waits, '.']
        : rank.kernels ? ` spent ${duration(rank.kernels)} in kernels.` : !rank.words && ' has no timed kernel here.',
      rank.awaited > 0 && ` It came last in ${count(rank.cameLast)}, and ${rank.waiters > 1 ? `${count(rank.waiters)} ranks each waited about` : 'one rank waited'} ${duration(rank.awaited / rank.waiters)} for it.`,
      ' ', page.timeline && link('Show its timeline', () => page.timeline.reveal(rank.name)),
      steps && [' or ', link('its steps', () => {
        page.steps.show(steps);
        bringUp(page.steps.element.closest('section'), page.steps.surface.element);
      })], page.timeline && '.');
  }

  reveal(name) {
    const at = this.ranks.findIndex((rank) => rank.name === name);
    if (at < 0) return false;
    this.choose(at);
    bringUp(this.element, this.grid);
    return true;
  }

  type(event) {
    const columns = this.cells.filter((cell) => cell.offsetTop === this.cells[0].offsetTop).length;
    const by = new Map([['ArrowLeft', -1], ['ArrowRight', 1], ['ArrowUp', -columns], ['ArrowDown', columns], ['Home', -Infinity], ['End', Infinity]]).get(event.key);
    if (event.altKey || event.metaKey || !(by || event.key === 'Enter')) return;
    event.preventDefault();
    if (by) this.choose(this.current + by);
    else page.timeline?.reveal(this.ranks[this.current].name);
  }
}
