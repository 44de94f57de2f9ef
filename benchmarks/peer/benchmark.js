// Measures a `CesiumView` by the method of `tileview render --path --stats`.

import { CesiumView } from "./cesium_view.js";

// A loaded tile can reveal further requests in the next update, so one loaded update proves nothing.
const STABLE_UPDATE_COUNT = 3;

const getEpochMs = () => performance.timeOrigin + performance.now();

/** Call `update` in each animation frame until `view` stays loaded. Return when it became loaded. */
async function waitUntilLoaded(view, update) {
  const loadedTimes = [];
  while (loadedTimes.length < STABLE_UPDATE_COUNT) {
    await new Promise((resolve) => requestAnimationFrame(resolve));
    update();
    if (view.isLoaded) loadedTimes.push(getEpochMs());
    else loadedTimes.length = 0;
  }
  return loadedTimes[0];
}

async function measureMs(action) {
  const startMs = performance.now();
  await action();
  return performance.now() - startMs;
}

/** Return the times of the first partial image and of the complete one. No image is drawn between them. */
async function measureStartup(view, processStartMs) {
  let firstImageMs;
  const loadedMs = await waitUntilLoaded(view, () => {
    if (firstImageMs) return view.updateWithoutDrawing();
    view.drawFrame();
    if (view.hasVisibleContent) firstImageMs = getEpochMs();
  });
  if (!firstImageMs) throw new Error("the first camera shows nothing; expected a view of the tileset");
  return {
    first_picture_ms: firstImageMs - processStartMs,
    loaded_ms: loadedMs - processStartMs + (await measureMs(() => view.drawFrame())),
  };
}

export async function runBenchmark(job) {
  const view = new CesiumView(job);
  await view.openTileset();
  view.setCamera(job.cameras[0]);
  const startup = await measureStartup(view, job.process_start_ms);
  const imageUrl = view.captureImage();
  const frames = [];
  for (const camera of job.cameras) {
    view.setCamera(camera);
    await waitUntilLoaded(view, () => view.updateWithoutDrawing());
    view.waitForDriver();
    const frameMs = await measureMs(async () => {
      await view.sortSplats();
      view.drawFrame();
    });
    frames.push({ frame_ms: frameMs, ...view.selectedCounts });
  }
  return { ...startup, ...view.versions, frames, failed: view.failures, image_url: imageUrl };
}
