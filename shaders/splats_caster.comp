// Draws the depth samples of casters on a software renderer.
#include "splat_casters.glsl"

uniform ivec2 viewport_origin;
#if HAS_FLOAT_SAMPLES
layout(rgba32f, binding = 0) uniform image2D sample_depths;
#else
layout(rgba16, binding = 0) uniform image2D sample_depths;
#endif

#define Pixel vec4

Pixel load_pixel(ivec2 position) {
#if ACCUMULATES
    return imageLoad(sample_depths, viewport_origin + position);
#else
    return vec4(1.0);
#endif
}

void blend_pixel(inout Pixel pixel, ivec2 position, Ellipse ellipse, float alpha) {
    vec2 gradient = get_depth_gradient(ellipse.payload);
    vec2 pixel_gradient = vec2(gradient.x * ellipse.shape.x, dot(gradient, ellipse.shape.yz));
    float depth = ellipse.depth + dot(pixel_gradient, vec2(position) + 0.5 - ellipse.center);
    pixel = min(pixel, sample_caster(ellipse.opacity, viewport_origin + position, alpha, depth));
}

// Casters are sorted by this bound, so no later one is in front of it.
bool is_pixel_saturated(Pixel pixel, Ellipse last_ellipse) {
    float max_fraction = max(max(pixel.x, pixel.y), max(pixel.z, pixel.w));
    return max_fraction <= get_min_depth_fraction(last_ellipse.depth, last_ellipse.payload);
}

void store_pixel(Pixel pixel, ivec2 position) {
    if (all(lessThan(position, ivec2(view_size)))) imageStore(sample_depths, viewport_origin + position, pixel);
}

#include "splat_tiles.glsl"
