// What a reader sees of the page.
'use strict';

const assert = require('node:assert/strict');

/** The texts under a heading, in the first table of `scope`. */
function column(page, scope, heading) {
  return page.locator(`${scope} table`).first().evaluate((table, wanted) => {
    const at = [...table.tHead.rows[0].cells].findIndex((cell) => cell.textContent === wanted);
    return [...table.querySelectorAll(':scope > tbody > tr:not(.details)')].map((row) => row.cells[at].textContent);
  }, heading);
}

/** Tables may scroll sideways on a phone, and the page may not. */
async function assertFitsAPhone(page) {
  await page.setViewportSize({ width: 360, height: 740 });
  const [wide, room] = await page.evaluate(() => [document.documentElement.scrollWidth, document.documentElement.clientWidth]);
  assert(wide === room && room <= 360, `${wide} pixels in ${room}`);
}

async function tabTo(page, locator) {
  const element = await locator.elementHandle();
  for (let presses = 0; presses < 200; presses++) {
    await page.keyboard.press('Tab');
    if (await element.evaluate((own) => own === document.activeElement)) return;
  }
  assert.fail(`Tab never reaches ${locator}`);
}

async function press(page, ...keys) {
  for (const key of keys) await page.keyboard.press(key);
}

/** Waits until an element's text matches, since charts are drawn in a later frame. Returns the match. */
async function says(page, selector, pattern) {
  const read = (own) => [...document.querySelectorAll(own)].map((element) => element.textContent).join('\n');
  const deadline = Date.now() + 60_000;
  while (Date.now() < deadline && !pattern.test(await page.evaluate(read, selector))) await page.waitForTimeout(50);
  const text = await page.evaluate(read, selector);
  assert.match(text, pattern, `${selector} does not match ${pattern}: ${text}`);
  return text.match(pattern);
}

/** Returns the share of a canvas's pixels that have one of the style sheet's colours. */
function painted(page, selector, name) {
  return page.locator(selector).evaluate(async (canvas, variable) => {
    await new Promise((resolve) => requestAnimationFrame(() => requestAnimationFrame(resolve)));
    canvas.style.color = `var(--${variable})`;
    const wanted = getComputedStyle(canvas).color.match(/\d+/g).map(Number);
    const { data } = canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height);
    let found = 0;
    for (let at = 0; at < data.length; at += 4) found += data[at + 3] > 0 && wanted.every((value, channel) => Math.abs(data[at + channel] - value) < 3);
    return (4 * found) / data.length;
  }, name);
}

module.exports = { assertFitsAPhone, column, painted, press, says, tabTo };
