// `ganalyze view` on the trace of tests/demo/heat.c, with the real Perfetto UI on another origin.
'use strict';

const assert = require('node:assert/strict');
const { serve } = require('../tools/browser.js');
const { perfettoDir } = require('../tools/perfetto-common.js');

/** Presses the button, and asks the UI that opens how many launches of `diffuse` it has. */
async function handOver(page, name) {
  const opened = page.waitForEvent('popup');
  await page.getByRole('button', { name, exact: true }).click();
  const ui = await opened;
  await ui.waitForFunction(() => window.app?.trace && !window.app.isLoadingTrace);
  const launches = await ui.evaluate(async () => {
    const result = await window.app.trace.engine.query("select count(*) as n from slice where name = 'diffuse'");
    const row = result.iter({});
    return Number(row.get('n'));
  });
  await ui.close();
  return launches;
}

async function perfetto({ open, view }, ganalyze, trace) {
  const ui = await serve(perfettoDir());
  // See perfetto-shot for what the address switches off.
  const { address } = await view(ganalyze, trace, '--perfetto-ui', `${ui}/?testing=1#!/viewer`);
  const page = await open(address, [new URL(address).origin, ui]);
  assert.equal(await handOver(page, 'Open in Perfetto'), 3000);

  // From the middle of the steps to their end.
  await page.locator('.plots').scrollIntoViewIfNeeded();
  const box = await page.locator('.plots').boundingBox();
  await page.mouse.move(box.x + box.width / 2, box.y + box.height / 2);
  await page.mouse.down();
  await page.mouse.move(box.x + box.width + 5, box.y + box.height / 2);
  await page.mouse.up();
  const part = await handOver(page, 'Open this part in Perfetto');
  assert(part > 0 && part < 3000, `${part} launches`);
}

// The UI probes loopback for a trace processor, from which only Chromium can be kept by its options.
perfetto.browsers = ['chromium'];

module.exports = { perfetto };
