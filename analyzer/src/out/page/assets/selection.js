// The selected part of the run. Under `ganalyze view`, the tables and the flame graph follow it.

const selectionBar = h('div.following', { role: 'status' });

/** `selection` is { span, step }, with no step if the reader dragged, or null for the whole run. */
function select(selection) {
  if (!selection && !page.selection) return;
  page.selection = selection;
  page.steps?.mark(selection?.step ?? null);
  if (page.timeline) {
    page.timeline.selected.hidden = !selection;
    if (selection) replace(page.timeline.selected, selectionActions(selection));
    page.timeline.redraw();
  }
  if (page.about.served) followSelection(selection);
}

function selectionName({ span: [start, end], step }) {
  if (step) return `step ${step.number}${page.steps.runs.length > 1 ? ` of ${step.run.name.toLowerCase()}` : ''}`;
  return `the ${duration(end - start)} from ${instant(start, end, Math.max(1, (end - start) / 100))}`;
}

function selectionActions(selection) {
  const { span } = selection;
  const option = (ns) => instant(ns, span[1], 1).replace(' ', '').replace(/(\.\d*?)0+(?=\D+$)/, '$1').replace(/\.(?=\D+$)/, '');
  const options = h('code', {}, `--start ${option(span[0])} --end ${option(span[1])}`);
  const clear = () => {
    select(null);
    page.timeline.surface.element.focus();
  };
  return [
    h('span', {}, 'You have selected ', h('b', {}, selectionName(selection)), '. ',
      page.about.served ? ['On the command line, that is ', options] : [sentence('Under `ganalyze view` the tables follow it; or add '), options]),
    button('Zoom to it', () => page.timeline.frame(span)),
    page.about.perfetto_ui && perfettoButton('Open this part in Perfetto', spanQuery(span)),
    button('Clear', clear),
  ];
}

const followSelection = oneAtATime(async (selection) => {
  const bar = (words) => replace(selectionBar, selection && [h('span', {}, words), button('Show the whole run', () => select(null))]);
  bar(`Reading ${selection && selectionName(selection)}…`);
  try {
    const part = selection && await (await ask('tables.json', spanQuery(selection.span))).json();
    // The tables have the time of a rank's step, and not that rank alone.
    const isOfAll = selection?.step && page.steps.runs.length > 1;
    const name = selection && `${isOfAll ? 'all ranks during ' : ''}${selectionName(selection)}`;
    await showTables(part, name && capital(name));
    if (selection) selection.isShown = true;
    bar(['The tables and the flame graph show ', h('b', {}, name), '.']);
  } catch (error) {
    await showTables(null, null);
    replace(selectionBar);
    throw error;
  }
});
