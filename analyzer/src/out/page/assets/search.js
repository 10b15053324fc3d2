// Searching: the box, and what a query matches.

const hasAll = (text, words) => words.every((word) => text.includes(word));

/**
 * `find` takes lower-case words that must all occur, and returns a number that is 0 if nothing has
 * them. A name that is pasted from a sentence has lost parts of itself, so a query that finds
 * nothing as it stands is tried again as its identifiers alone.
 */
function searchBox(title, find, describe) {
  const status = h('span.matches', { role: 'status' });
  const search = () => {
    const words = (separator) => input.value.toLowerCase().split(separator).filter(Boolean);
    const [exact, loose] = [words(/[\s…]+/), words(/[^\p{L}\p{N}_]+/u)];
    const found = find(exact) || (loose.length > 0 && find(loose));
    replace(status, exact.length > 0 && describe(found));
  };
  const input = h('input', { type: 'search', placeholder: 'Search', 'aria-label': `Search ${title}`, spellcheck: 'false', oninput: search });
  const set = (text) => {
    input.value = text;
    search();
  };
  return { elements: [status, input], set, again: search };
}

/** The first section that reaches well into the window. */
const sectionInView = (elements) => elements.find((element) => element.getBoundingClientRect().bottom > innerHeight / 5);

function searchOnSlash() {
  addEventListener('keydown', (event) => {
    if (event.key !== '/' || event.ctrlKey || event.metaKey || event.target.matches('input, select')) return;
    const boxes = [...document.querySelectorAll('input[type=search]')];
    const own = event.target.closest('section');
    const isOwnInView = own?.querySelector('input[type=search]') && sectionInView([own]) && own.getBoundingClientRect().top < innerHeight;
    const section = isOwnInView ? own : sectionInView(boxes.map((box) => box.closest('section')));
    event.preventDefault();
    (section?.querySelector('input[type=search]') ?? boxes.at(-1))?.focus();
  });
}
