// Configures CesiumJS to do the same work as tileview. It reads private members, so the version is pinned.

const { Cartesian3, Matrix4 } = Cesium;
const OPAQUE_BLACK = 0xff000000;
const RASTERIZING_CALLS = /^(draw(Arrays|Elements)(Instanced)?|clear|blitFramebuffer)$/;

export class CesiumView {
  /** The URL and the message of each tile that failed to load. */
  failures = [];
  #job;
  #widget;
  #scene;
  #gl;
  #tileset;
  #isRasterizing = true;

  constructor(job) {
    this.#job = job;
    this.#widget = new Cesium.CesiumWidget(document.body, {
      baseLayer: false,
      contextOptions: { webgl: { alpha: false, antialias: false } },
      creditContainer: document.createElement("span"),
      globe: false,
      msaaSamples: 1,
      orderIndependentTranslucency: false,
      scene3DOnly: true,
      shadows: job.has_shadows,
      showRenderLoopErrors: false,
      skyAtmosphere: false,
      skyBox: false,
      useDefaultRenderLoop: false,
    });
    this.#widget.resize();
    const scene = (this.#scene = this.#widget.scene);
    Object.assign(scene, { backgroundColor: Cesium.Color.BLACK, highDynamicRange: false, rethrowRenderErrors: true });
    scene.fog.enabled = scene.postProcessStages.fxaa.enabled = false;
    scene.screenSpaceCameraController.enableCollisionDetection = false;
    const gl = (this.#gl = scene.context._gl);
    for (const name of Object.keys(WebGL2RenderingContext.prototype).filter((key) => RASTERIZING_CALLS.test(key))) {
      const call = gl[name];
      gl[name] = (...parameters) => (this.#isRasterizing ? call.apply(gl, parameters) : undefined);
    }
  }

  get versions() {
    const { UNMASKED_RENDERER_WEBGL } = this.#gl.getExtension("WEBGL_debug_renderer_info");
    return { version: Cesium.VERSION, renderer: this.#gl.getParameter(UNMASKED_RENDERER_WEBGL) };
  }

  async openTileset() {
    const { url, sse, point_size: pointSize, center, is_on_globe: isOnGlobe, sun } = this.#job;
    const tileset = (this.#tileset = await Cesium.Cesium3DTileset.fromUrl(url, {
      environmentMapOptions: { enabled: false },
      // Only the screen-space error selects tiles.
      maximumScreenSpaceError: sse,
      maximumCacheOverflowBytes: Number.MAX_SAFE_INTEGER,
      cullRequestsWhileMoving: false,
      dynamicScreenSpaceError: false,
      foveatedScreenSpaceError: false,
      progressiveResolutionHeightFraction: 0,
      // Attenuation that always saturates gives every point the same size.
      pointCloudShading: {
        attenuation: true,
        geometricErrorScale: 1e9,
        maximumAttenuation: pointSize,
        eyeDomeLighting: false,
      },
    }));
    tileset.tileFailed.addEventListener(({ url, message }) => this.failures.push(`${url}: ${message}`));
    if (!isOnGlobe) {
      // CesiumJS fades shadows by the sun's elevation over the ellipsoid, so local data goes on its surface.
      const surfaceFrame = Cesium.Transforms.eastNorthUpToFixedFrame(Cartesian3.fromDegrees(0, 0));
      const offset = new Cartesian3(...center.map((coordinate) => -coordinate));
      tileset.modelMatrix = Matrix4.multiplyByTranslation(surfaceFrame, offset, surfaceFrame);
    }
    const { camera, shadowMap, primitives } = this.#scene;
    const { radius } = tileset.boundingSphere;
    const direction = this.#transformDirection(sun.map((component) => -component));
    this.#scene.light = new Cesium.DirectionalLight({ direction, intensity: 2 });
    shadowMap.maximumDistance = Math.max(shadowMap.maximumDistance, 4 * radius);
    camera.frustum.near = Math.min(camera.frustum.near, radius / 100);
    primitives.add(tileset);
  }

  setCamera({ position, direction, up, fov_y: fovY }) {
    const { camera } = this.#scene;
    const [width, height] = this.#job.size;
    Matrix4.multiplyByPoint(this.#tileset.modelMatrix, new Cartesian3(...position), camera.position);
    camera.direction = this.#transformDirection(direction);
    Cartesian3.cross(camera.direction, this.#transformDirection(up), camera.right);
    Cartesian3.cross(Cartesian3.normalize(camera.right, camera.right), camera.direction, camera.up);
    // `fov` is the horizontal angle of a landscape image.
    camera.frustum.fov = 2 * Math.atan(Math.tan((fovY * Math.PI) / 360) * Math.max(width / height, 1));
  }

  /** Whether no tile is pending, and the splat primitive has been rebuilt for the selected tiles. */
  get isLoaded() {
    const splats = this.#splatPrimitive;
    if (!splats) return this.#tileset.tilesLoaded;
    const isBusy = !this.#tileset.tilesLoaded || splats._pendingSnapshot || splats._sorterPromise;
    const staleTiles = splats._selectedTileSet.symmetricDifference(new Set(this.#tileset._selectedTiles));
    return !isBusy && splats._drawCommand !== undefined && staleTiles.size === 0;
  }

  /** Whether the frame that was just drawn has a pixel that is not black. */
  get hasVisibleContent() {
    if (!this.#tileset._selectedTiles.length) return false;
    const pixels = new Uint32Array(this.#readPixels(...this.#job.size).buffer);
    let index = 0;
    while (pixels[index] === OPAQUE_BLACK) index++;
    return index < pixels.length;
  }

  get selectedCounts() {
    const { _selectedTiles: tiles, _statistics: statistics } = this.#tileset;
    const splatCount = this.#splatPrimitive?._numSplats ?? 0;
    return {
      tiles: tiles.length,
      points: splatCount ? 0 : statistics.numberOfPointsSelected,
      splats: splatCount,
      triangles: statistics.numberOfTrianglesSelected,
    };
  }

  /** Select, request and upload tiles. Skipping the draw calls leaves the processor to the decoders. */
  updateWithoutDrawing() {
    this.#isRasterizing = false;
    this.#widget.render();
    this.#isRasterizing = true;
  }

  drawFrame() {
    this.#widget.render();
    this.waitForDriver();
  }

  /** Chromium's `finish` only flushes, whereas a readback blocks. */
  waitForDriver() {
    this.#readPixels(1, 1);
  }

  /** Sort any splats for the current camera, although CesiumJS would throttle that. */
  async sortSplats() {
    const splats = this.#splatPrimitive;
    if (!splats) return;
    Object.assign(splats, {
      _hasLastSteadySortCameraPosition: false,
      _lastSteadySortFrameNumber: -1,
      _prevViewMatrix: Matrix4.clone(Matrix4.ZERO),
    });
    this.updateWithoutDrawing();
    await (splats._sorterPromise ?? Promise.reject(new Error("CesiumJS did not start a splat sort")));
  }

  /** Return a PNG data URL. The drawing buffer is valid only in the task that drew it. */
  captureImage() {
    this.drawFrame();
    return this.#scene.canvas.toDataURL();
  }

  get #splatPrimitive() {
    return this.#tileset._selectedTiles.length ? this.#tileset.gaussianSplatPrimitive : undefined;
  }

  #transformDirection(components) {
    const vector = new Cartesian3(...components);
    return Cartesian3.normalize(Matrix4.multiplyByPointAsVector(this.#tileset.modelMatrix, vector, vector), vector);
  }

  #readPixels(width, height) {
    const [gl, pixels] = [this.#gl, new Uint8Array(4 * width * height)];
    gl.readPixels(0, 0, width, height, gl.RGBA, gl.UNSIGNED_BYTE, pixels);
    if (gl.isContextLost()) throw new Error("Chromium lost the WebGL context");
    return pixels;
  }
}
