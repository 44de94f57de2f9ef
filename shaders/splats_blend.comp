// Blends the colors of splats on a software renderer.
#include "color_pixels.glsl"
#include "splat_tiles.glsl"
