// The page of tests/demo/heat.c, recorded with --blocks, whose counts follow from its source.
'use strict';

const assert = require('node:assert/strict');
const { assertFitsAPhone, column } = require('./look.js');

async function tabTo(page, locator) {
  for (let presses = 0; presses < 200; presses++) {
    await page.keyboard.press('Tab');
    if (await locator.evaluate((element) => element === document.activeElement)) return;
  }
  assert.fail(`Tab never reaches ${locator}`);
}

async function timeline(page) {
  await tabTo(page, page.locator('.plots'));
  for (const key of ['Home', 'ArrowDown', 'Shift+End']) await page.keyboard.press(key);
  assert.match(await page.innerText('.readout'), /^[\d.]+ m?s 0: .*% busy/);
  assert.match(await page.innerText('.selected'), /--start 0[.0]*m?s --end [\d.]+m?s/);
  // All of it is selected, so the lane is as busy as the table of devices says.
  assert.deepEqual([await page.locator('.busy').last().innerText()], await column(page, '#devices', 'Of total'));
  await page.keyboard.press('Escape');
  assert(await page.isHidden('.selected'));
}

async function kernels(page) {
  const calls = page.locator('#kernels').getByRole('button', { name: 'Calls' });
  await tabTo(page, calls);
  await page.keyboard.press('Enter');
  assert.deepEqual(await column(page, '#kernels', 'Calls'), ['3,000', '3,000', '30']);
  await page.keyboard.press('Enter');
  assert.deepEqual(await column(page, '#kernels', 'Calls'), ['30', '3,000', '3,000']);
  assert.equal(await page.innerText('#kernels th[aria-sort=ascending]'), 'Calls');

  await tabTo(page, page.locator('#kernels').getByRole('button', { name: 'sum_rows' }));
  await page.keyboard.press('Space');
  assert.match(await page.innerText('#kernels figcaption'), /^30 durations from/);
  await tabTo(page, page.locator('#kernels .bins'));
  let launches = 0;
  for (let bars = await page.locator('#kernels .bin').count(); bars > 0; bars--) {
    await page.keyboard.press('ArrowRight');
    launches += Number((await page.innerText('#kernels figcaption')).match(/: (\d+) \(/)[1]);
  }
  assert.equal(launches, 30);

  await page.locator('#kernels').evaluate((section) => section.scrollIntoView());
  await page.keyboard.type('/HEAT');
  assert.deepEqual(await column(page, '#kernels', 'Kernel'), ['heat_source']);
  await page.keyboard.type(' nothing');
  assert.equal(await page.innerText('#kernels .matches'), 'No row matches');
}

async function blocks(page) {
  await page.selectOption('#blocks .panels select', 'sum_rows');
  const [counts, source] = [await column(page, '#blocks .listing', 'Count'), await column(page, '#blocks .listing', 'Source')];
  assert.equal(counts[source.findIndex((line) => line.includes('sums[row] = sum;'))], '7,680');
  assert(await page.locator('#blocks .listing span.bar').first().isVisible());
}

/** The lowest contrast, by WCAG's formula, of the text colours on the grounds. */
function contrast(page) {
  return page.evaluate(() => {
    const probe = document.body.appendChild(document.createElement('i'));
    const light = (name) => {
      probe.style.color = `var(--${name})`;
      const linear = (value) => ((value / 255 + 0.055) / 1.055) ** 2.4;
      const [red, green, blue] = getComputedStyle(probe).color.match(/\d+/g).map(linear);
      return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05;
    };
    const inks = ['ink', 'faint', 'accent', 'good', 'wary', 'bad'].map(light);
    const grounds = ['ground', 'card', 'well'].map(light);
    probe.remove();
    const ratios = inks.flatMap((ink) => grounds.map((ground) => Math.max(ink / ground, ground / ink)));
    return { isDark: grounds[0] < 0.5, least: Math.min(...ratios) };
  });
}

async function themes(page) {
  const light = await contrast(page);
  await page.emulateMedia({ colorScheme: 'dark' });
  const dark = await contrast(page);
  await page.getByRole('button', { name: 'Light theme' }).click();
  const chosen = await contrast(page);
  assert.deepEqual([light.isDark, dark.isDark, chosen.isDark], [false, true, false]);
  assert(light.least >= 4.5 && dark.least >= 4.5, `contrast of ${light.least} and ${dark.least}`);
}

async function reading({ open }, file) {
  const page = await open(file);
  assert.match(await page.innerText('.health'), /Health: complete.*exit status 0/);
  assert.equal(await page.locator('.cut, .cuts').count(), 0);
  for (const step of [timeline, kernels, blocks, themes, assertFitsAPhone]) await step(page);
}

module.exports = { reading };
