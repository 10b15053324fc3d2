// Building elements. Strings only ever become text nodes, so nothing from a trace is markup.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value === null || value === undefined || value === false) continue;
    if (name.startsWith('on')) element.addEventListener(name.slice(2), value, { passive: false });
    else if (name === 'style') restyle(element, value);
    else element.setAttribute(name, value);
  }
  element.append(...children.flat(Infinity).filter(Boolean));
  return element;
}

/** The page's policy refuses style attributes, and allows this. */
function restyle(element, properties) {
  for (const [name, value] of Object.entries(properties)) element.style.setProperty(name, value);
}

/** Takes a tag with its classes, as in 'div.card.wide'. Empty children are left out. */
function h(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split('.');
  const element = fill(document.createElement(tag), attributes, children);
  element.classList.add(...classes);
  return element;
}

function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes, children);
}

/** A drawing that stretches to the size that the style sheet gives it. */
function plot(width, height, ...children) {
  const attributes = { viewBox: `0 0 ${width} ${height}`, preserveAspectRatio: 'none', 'aria-hidden': 'true' };
  return svg('svg', attributes, children);
}

function replace(element, ...children) {
  element.replaceChildren();
  return fill(element, {}, children);
}

function button(label, onclick, attributes = {}) {
  return h('button', { type: 'button', onclick, ...attributes }, label);
}

/** A sentence, with what stands in backticks as code. */
function sentence(text) {
  return text.split(/`([^`]+)`/).map((piece, at) => (at % 2 ? h('code', {}, piece) : piece));
}

const clamp = (number, least, most) => Math.max(least, Math.min(most, number));

/** Returns the first index of a list from which on `holds` is true. */
function firstWhere(list, holds) {
  let [low, high] = [0, list.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (holds(list[middle])) high = middle;
    else low = middle + 1;
  }
  return low;
}

/** A share as a CSS length. */
const along = (share) => `${100 * share}%`;
const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
const greatest = (numbers) => numbers.reduce((most, number) => Math.max(most, number), 0);
