// Shared by perfetto-shot and the tests of the HTML report: headless browsers
// that reach only the servers named to them, and a server for Perfetto's UI.
'use strict';

const { once } = require('node:events');
const fs = require('node:fs');
const http = require('node:http');
const path = require('node:path');
const { cached, install } = require('./perfetto-common.js');

const PLAYWRIGHT_VERSION = '1.66.1';
/** Later releases send a command that Debian's Firefox does not have. */
const PLAYWRIGHT_FOR_FIREFOX = '1.60.0';
const CONTENT_TYPES = {
  '.css': 'text/css',
  '.html': 'text/html',
  '.js': 'text/javascript',
  '.svg': 'image/svg+xml',
  '.wasm': 'application/wasm',
};

function loadPlaywright(version = PLAYWRIGHT_VERSION) {
  return require(cached(`playwright-core-${version}`, (scratch) => {
    const spec = `playwright-core@${version}`;
    install('npm', ['install', '--prefix', scratch, '--ignore-scripts', '--no-audit', spec]);
    return path.join(scratch, 'node_modules', 'playwright-core');
  }));
}

/** Installs what both browsers are driven with. */
const installPlaywrights = () => [PLAYWRIGHT_VERSION, PLAYWRIGHT_FOR_FIREFOX].forEach((version) => loadPlaywright(version));

function findBrowser(variable, names) {
  if (process.env[variable]) return process.env[variable];
  const found = (process.env.PATH ?? '').split(path.delimiter)
    .flatMap((dir) => names.map((name) => path.join(dir, name)))
    .find((file) => fs.existsSync(file));
  if (!found) throw new Error(`${names[0]} is not on PATH; install it or set ${variable}`);
  return found;
}

/** Serves the UI in `dir`, and the trace at /trace, on loopback. Returns the origin. */
async function serve(dir, trace) {
  const server = http.createServer((request, response) => {
    // Normalizing an absolute path drops any '..' that would leave `dir`.
    const name = path.posix.normalize(`/${request.url.split('?')[0]}`);
    if (name === '/trace') return response.end(trace);
    const file = path.join(dir, name === '/' ? 'index.html' : name);
    fs.readFile(file, (error, body) => {
      if (error) return response.writeHead(404).end();
      const type = CONTENT_TYPES[path.extname(file)] ?? 'application/octet-stream';
      response.writeHead(200, { 'Content-Type': type }).end(body);
    });
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return `http://127.0.0.1:${server.unref().address().port}`;
}

/**
 * Every address but those of `origins` fails to resolve, other loopback ports
 * included: Perfetto's UI probes one for a native trace processor, and would
 * use whatever answered.
 */
function launch(origins) {
  const allowed = origins.map((origin) => new URL(origin).host).map((host) => `MAP ${host} ${host}`);
  return loadPlaywright().chromium.launch({
    executablePath: findBrowser('CHROMIUM', ['chromium', 'chromium-browser']),
    args: ['--no-proxy-server', `--host-resolver-rules=${[...allowed, 'MAP * ~NOTFOUND'].join(', ')}`],
  });
}

/** The system's own Firefox, driven by WebDriver BiDi. It resolves no name, and uses no proxy. */
function launchFirefox() {
  return loadPlaywright(PLAYWRIGHT_FOR_FIREFOX).firefox.launch({
    channel: 'moz-firefox',
    executablePath: findBrowser('FIREFOX', ['firefox-esr', 'firefox']),
    firefoxUserPrefs: { 'network.dns.disabled': true, 'network.proxy.type': 0 },
  });
}

/** A context whose pages can ask for nothing but files and `origins`. */
async function confinedContext(browser, origins, options) {
  const context = await browser.newContext({ serviceWorkers: 'block', ...options });
  const isForeign = (url) => url.protocol !== 'file:' && !origins.includes(url.origin);
  await context.route(isForeign, (route) => route.abort());
  await context.routeWebSocket(() => true, (socket) => socket.close());
  return context;
}

module.exports = { confinedContext, installPlaywrights, launch, launchFirefox, loadPlaywright, serve };
