// Blends splats into pixels of the translucency buffer that a compute shader holds in variables.
#include "ellipse.glsl"
#include "slab.glsl"
#include "translucency.glsl"

#ifdef PACKED_TRANSLUCENCY
layout(rg32ui, binding = 0) uniform uimage2D translucency_buffer;
#else
layout(rgba32f, binding = 0) uniform image2D translucency_buffer;
#endif

const float MIN_TRANSMITTANCE = 0.004;

struct Pixel {
    vec4 color;  // Premultiplied color and transmittance.
    vec2 depth_range;
};

// A pixel outside the image copies the nearest one inside.
Pixel load_pixel(ivec2 position) {
    position = min(position, imageSize(translucency_buffer) - 1);
#if ACCUMULATES
    return Pixel(decode_translucency(imageLoad(translucency_buffer, position)), load_depth_range(position));
#else
    return Pixel(vec4(0.0, 0.0, 0.0, 1.0), load_depth_range(position));
#endif
}

void blend_pixel(inout Pixel pixel, ivec2 position, Ellipse ellipse, float alpha) {
#if HAS_GBUFFER || IN_SLAB
    alpha = is_in_depth_range(ellipse.depth, pixel.depth_range) ? alpha : 0.0;
#endif
    pixel.color += alpha * pixel.color.a * vec4(get_ellipse_color(ellipse), -1.0);
}

// Returns whether the splats behind `last_ellipse` may be skipped.
bool is_pixel_saturated(Pixel pixel, Ellipse last_ellipse) {
    return (pixel.depth_range.x < pixel.depth_range.y ? pixel.color.a : 0.0) < MIN_TRANSMITTANCE;
}

void store_pixel(Pixel pixel, ivec2 position) {
    imageStore(translucency_buffer, position, encode_translucency(pixel.color));
}
