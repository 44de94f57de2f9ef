// Computes the depth range in which translucent content is visible in a pixel: in front of the opaque surface and,
// while blended meshes are peeled, inside one slab. See viewer/render/depth_peeling.py.
#include "gbuffer.glsl"

uniform sampler2D slab_starts;
uniform sampler2D slab_ends;

// A bound that is the same for all pixels has one texel.
float load_slab_bound(sampler2D bounds, ivec2 pixel) {
    return texelFetch(bounds, min(pixel, textureSize(bounds, 0) - 1), 0).x;
}

vec2 load_depth_range(ivec2 pixel) {
    vec2 range = vec2(0.0, 1e38);
#if IN_SLAB
    range = vec2(load_slab_bound(slab_starts, pixel), load_slab_bound(slab_ends, pixel));
#endif
#if HAS_GBUFFER
    range.y = min(range.y, load_opaque_depth(pixel));
#endif
    return range;
}

bool is_in_depth_range(float depth, vec2 range) {
#if IN_SLAB
    return depth >= range.x && depth < range.y;
#else
    return depth < range.y;
#endif
}
