// Runs `benchmark.js` in Chromium. It reads a job as JSON from stdin, and writes the report to stdout.
// `benchmarks/peer_driver.py` defines the job.

import { readFile, writeFile } from "node:fs/promises";
import { createServer } from "node:http";
import { once } from "node:events";
import path from "node:path";
import { json } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { chromium } from "playwright-core";

const CONTENT_TYPES = { ".html": "text/html", ".js": "text/javascript", ".wasm": "application/wasm" };
const TILE_PREFIX = "/tiles/";
const GZIP_MAGIC = 0x1f8b;
const BROWSER_ARGUMENTS = [
  // WebGL uses the system's OpenGL driver, as tileview does, even if a frame takes seconds.
  "--use-gl=angle",
  "--use-angle=gl",
  "--ignore-gpu-blocklist",
  "--disable-gpu-watchdog",
  // Only the loopback server is reachable.
  "--no-proxy-server",
  "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
];

/** Serve `tileDirectory` under TILE_PREFIX with a delay of `latencyMs`, and this directory elsewhere. */
async function startServer(tileDirectory, latencyMs) {
  async function readResource(url) {
    const name = path.normalize(decodeURIComponent(new URL(url, "http://127.0.0.1").pathname));
    if (!name.startsWith(TILE_PREFIX)) return [name, await readFile(path.join(import.meta.dirname, name))];
    if (latencyMs) await sleep(latencyMs);
    return [name, await readFile(path.join(tileDirectory, name.slice(TILE_PREFIX.length)))];
  }

  const server = createServer((request, response) =>
    readResource(request.url).then(
      ([name, body]) => {
        response.setHeader("Content-Type", CONTENT_TYPES[path.extname(name)] ?? "application/octet-stream");
        if (body.length > 1 && body.readUInt16BE() === GZIP_MAGIC) response.setHeader("Content-Encoding", "gzip");
        response.end(body);
      },
      () => response.writeHead(404).end(),
    ),
  );
  await once(server.listen(0, "127.0.0.1"), "listening");
  return server;
}

/** Return the sum of the proportional set sizes of the processes of `browser`. */
async function measurePssMb(browser) {
  const session = await browser.newBrowserCDPSession();
  let kilobytes = 0;
  for (const { id } of (await session.send("SystemInfo.getProcessInfo")).processInfo) {
    const rollup = await readFile(`/proc/${id}/smaps_rollup`, "utf8").catch(() => "");
    kilobytes += Number(rollup.match(/^Pss: +(\d+)/m)?.[1] ?? 0);
  }
  return kilobytes / 1024;
}

const job = await json(process.stdin);
await using server = await startServer(path.dirname(job.tileset), job.latency_ms);
// A temporary profile's first tab opens sooner than an incognito page.
await using context = await chromium.launchPersistentContext("", {
  executablePath: job.browser,
  args: BROWSER_ARGUMENTS,
  viewport: { width: job.size[0], height: job.size[1] },
});
const [page] = context.pages();
page.on("pageerror", (error) => console.error(`CesiumJS: ${error.message}`));
await page.goto(`http://127.0.0.1:${server.address().port}/index.html`);
const { image_url: imageUrl, ...report } = await page.evaluate(
  async (options) => (await import("./benchmark.js")).runBenchmark(options),
  {
    ...job,
    url: TILE_PREFIX + encodeURIComponent(path.basename(job.tileset)),
    process_start_ms: performance.timeOrigin,
  },
);
await writeFile(job.image_path, Uint8Array.fromBase64(imageUrl.slice(imageUrl.indexOf(",") + 1)));
console.log(JSON.stringify({ ...report, memory_mb: await measurePssMb(context.browser()) }));
