// What a reader sees of the page.
'use strict';

const assert = require('node:assert/strict');

/** The texts under a heading, in the first table of `scope`. */
function column(page, scope, heading) {
  return page.locator(`${scope} table`).first().evaluate((table, wanted) => {
    const at = [...table.tHead.rows[0].cells].findIndex((cell) => cell.textContent === wanted);
    return [...table.querySelectorAll('tbody tr:not(.details)')].map((row) => row.cells[at].textContent);
  }, heading);
}

/** Tables may scroll sideways on a phone, and the page may not. */
async function assertFitsAPhone(page) {
  await page.setViewportSize({ width: 360, height: 740 });
  assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 360);
}

module.exports = { assertFitsAPhone, column };
