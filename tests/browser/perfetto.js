// `ganalyze view` on the trace of tests/demo/heat.c, with the real Perfetto UI on another origin.
'use strict';

const assert = require('node:assert/strict');
const { spawn } = require('node:child_process');
const { once } = require('node:events');
const readline = require('node:readline');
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

async function perfetto({ open }, ganalyze, trace) {
  const ui = await serve(perfettoDir());
  // See perfetto-shot for what the address switches off.
  const args = ['view', trace, '--no-open', '--perfetto-ui', `${ui}/?testing=1#!/viewer`];
  const server = spawn(ganalyze, args, { stdio: ['ignore', 'pipe', 'inherit'] });
  try {
    const lines = readline.createInterface(server.stdout);
    const [address] = await Promise.race([once(lines, 'line'), once(lines, 'close')]);
    const page = await open(address, [new URL(address).origin, ui]);
    assert.equal(await handOver(page, 'Open in Perfetto'), 3000);

    // From the middle of the device's kernels to the end.
    const lane = await page.evaluate(() => {
      const { sections } = JSON.parse(document.getElementById('data').textContent);
      return sections.find((section) => section.is.key === 'timeline').items.at(-1);
    });
    const steps = lane.longest.flatMap((name, step) => (lane.names[name] === 'diffuse' ? [step] : []));
    const box = await page.locator('.plots').boundingBox();
    await page.mouse.move(box.x + (box.width * steps[steps.length >> 1]) / lane.longest.length, box.y + 5);
    await page.mouse.down();
    await page.mouse.move(box.x + box.width + 5, box.y + 5);
    await page.mouse.up();
    const part = await handOver(page, 'Open this part in Perfetto');
    assert(part > 0 && part < 3000, `${part} launches`);
  } finally {
    server.kill();
  }
}

module.exports = { perfetto };
