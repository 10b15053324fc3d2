// Pages of traces that are made to break them.
'use strict';

const assert = require('node:assert/strict');
const { assertFitsAPhone, column, press, says } = require('./look.js');

/** Every name in the trace is one of `names`, which would set `window.owned` or add an element. */
async function names({ open, faults }, file, ...expected) {
  const page = await open(file);
  for (const toggle of await page.locator('.unfold').all()) await toggle.dispatchEvent('click');
  await page.focus('.plots');
  await press(page, 'ArrowRight', 'Enter');
  await says(page, '.timeline .picked', /from/);
  assert(await page.locator('.label').evaluateAll((labels, name) => labels.some((label) => label.title.includes(name)), expected[0]));
  assert.deepEqual(await page.locator('#kernels dd.whole').allTextContents(), expected);
  for (const section of ['overview', 'api', 'ranges', 'blocks', 'stalls', 'counters']) {
    assert((await page.textContent(`#${section}`)).includes(expected[0]), section);
  }
  assert(await page.locator('#stalls .listing .stacked').first().isVisible());
  assert.equal(await page.locator('img, iframe, body style, body script:not([type])').count(), 0);
  await assertFitsAPhone(page);
  assert.deepEqual(faults, []);

  // If a name ever did become markup, the policy would stop it.
  const refusals = await page.evaluate(() => {
    const attempts = [
      () => { document.body.innerHTML = '<img src=x onerror="owned=1">'; },
      () => { document.createElement('script').text = 'owned=1'; },
    ];
    return attempts.map((attempt) => {
      try {
        return attempt();
      } catch (error) {
        return error.name;
      }
    });
  });
  assert.deepEqual(refusals, ['TypeError', 'TypeError']);
  const blocked = await page.evaluate(() => new Promise((resolve) => {
    addEventListener('securitypolicyviolation', (event) => event.blockedURI === 'data' && resolve(event.effectiveDirective));
    fetch('data:,').then(() => resolve('allowed'), () => {});
  }));
  assert.equal(blocked, 'connect-src');
  assert.equal(await page.evaluate(() => window.owned), undefined);
  // The browser has logged those refusals.
  faults.length = 0;
}

/** The page says what it lacks, and what it has and lacks add up to the first device's `kernels`. */
async function huge({ open }, file, kernels) {
  const page = await open(file);
  const group = page.locator('#kernels .group').first();
  const more = group.getByRole('button', { name: /^Show \d/ });
  while (await more.count()) await more.click();
  const shown = (await column(page, '#kernels', 'Calls')).length;
  const [, cut] = (await group.locator('.cut').innerText()).replaceAll(',', '').match(/Left out of this page: (\d+) more rows/);
  assert(shown >= 10, `only ${shown} rows`);
  assert.equal(shown + Number(cut), Number(kernels));
  const listed = await page.locator('.cuts a').allInnerTexts();
  for (const title of ['Kernels', 'Block counts', 'Stalls', 'Counters']) assert(listed.includes(title), title);
  await assertFitsAPhone(page);
}

module.exports = { huge, names };
