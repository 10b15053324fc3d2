// `ganalyze view` on jobs that are too large for a page to hold, which analyzer/tests/cli/html/scale.rs
// models: `ranks` has 1,000 ranks of which rank 613 is late, and `long` has 100,000 steps.
'use strict';

const assert = require('node:assert/strict');
const { assertFitsAPhone, column, press, says } = require('./look.js');

async function manyRanks(page) {
  assert.equal(await page.innerText('.headline'), 'The job waits for rank 613');
  assert.equal(await page.locator('.cell').count(), 1000);
  assert.deepEqual(await page.locator('.cell.solid').evaluateAll((cells) => cells.map((cell) => [...cell.parentNode.children].indexOf(cell))), [613]);
  assert.deepEqual([await column(page, '.awaited', 'Waited for'), await column(page, '.awaited', 'By ranks')], [['Rank 613'], ['999']]);
  await says(page, '.label.header', /Rank 613/);

  // Any other rank opens with its single kernels.
  await page.focus('.cells');
  await press(page, 'End', 'Enter');
  await says(page, '.label.header', /Rank 999/);
  await press(page, 'PageDown', 'PageDown', 'PageDown');
  await press(page, 'End');
  await says(page, '.tip', /^ncclDevKernel_AllReduce\w+ [\d.]+ ms from/);
  await assertFitsAPhone(page);
}

/** Step 77,777 has a checkpoint of 30 ms. */
async function manySteps(page, server, faults) {
  await says(page, '.steps .under .hint', /^Choose a step/);
  await page.locator('#steps .prose a', { hasText: 'step 77777' }).click();
  await says(page, '.comparison', /^Step 77777 took 30.0 ms longer.*checkpoint1, usually 030.0 ms\+30.0 ms/);
  await says(page, '.following', /^The tables and the flame graph show step 77777\./);
  assert.equal(await page.innerText('#kernels .part'), 'Step 77777');
  assert.deepEqual(await column(page, '#kernels', 'Calls'), ['1', '1', '1', '1', '1']);

  // The page itself has no event of the last step.
  await page.focus('.bars');
  await press(page, 'End', 'Enter');
  await says(page, '.following', /step 99999\./);
  await says(page, '.busy', /^\d\d.\d% busy$/m);
  await page.focus('.plots');
  await press(page, 'Home', 'ArrowRight', 'ArrowRight');
  await says(page, '.tip', /^(forward|backward) 20.0 us from/);

  await page.getByRole('button', { name: 'Show the whole run' }).click();
  await page.waitForSelector('#kernels .part', { state: 'detached' });
  assert((await column(page, '#kernels', 'Calls')).includes('100,000'));

  assert.deepEqual(faults, []);
  await server.stop();
  await page.getByRole('button', { name: 'Download' }).click();
  await says(page, '.toast', /ganalyze view has stopped; start it again/);
  // The browser has logged that its request failed.
  await page.close();
  faults.length = 0;
}

async function served({ open, view, faults }, ganalyze) {
  const [ranks, long] = await Promise.all([view(ganalyze, 'ranks'), view(ganalyze, 'long.gpt')]);
  const origins = [ranks, long].map(({ address }) => new URL(address).origin);
  await manyRanks(await open(ranks.address.replace(/\/$/, ''), origins));
  await manySteps(await open(long.address, origins), long, faults);
}

module.exports = { served };
