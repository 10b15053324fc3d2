// Where the page's data comes from: the page itself, and `ganalyze view` if that serves it.

/** What the parts of the page know of one another. A chart that the trace has nothing for is null. */
const page = { about: null, views: new Map(), steps: null, timeline: null, ranks: null, flame: null, selection: null };

/** A chart's data is JSON, deflated, in base64. */
async function unpack(packed) {
  if (!packed) return null;
  const bytes = Uint8Array.from(atob(packed), (character) => character.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream('deflate-raw'))).json();
}

/** Undoes the differences in which a column of rising numbers is stored. */
function accumulate(differences) {
  let total = 0;
  return differences.map((difference) => (total += difference));
}

/** Returns the server's response, or throws an error whose message is a sentence for the reader. */
async function ask(name, query) {
  const response = await fetch(`${name}?${query}`).catch(() => {
    throw new Error('`ganalyze view` has stopped; start it again.');
  });
  if (!response.ok) throw new Error(await response.text());
  return response;
}

const spanQuery = ([start, end]) => `${Math.max(0, Math.floor(start))}-${Math.ceil(end)}`;

/** Returns a function that runs `task`, one at a time. Of the calls that wait, only the last runs. */
function oneAtATime(task) {
  let [isRunning, waiting] = [false, null];
  return async (...newest) => {
    waiting = newest;
    if (isRunning) return;
    isRunning = true;
    while (waiting) {
      const values = waiting;
      waiting = null;
      await task(...values).catch((error) => announce(error.message));
    }
    isRunning = false;
  };
}
