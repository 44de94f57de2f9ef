// Samples stochastic shadows (Enderton et al., 2010) with four samples per texel. A splat occludes each sample with a
// probability of its alpha. The nearest occluder wins, so the order does not matter, and receivers among the splats
// are shadowed correctly.
#include "ellipse.glsl"
#include "random.glsl"
#include "view.glsl"

uniform ivec2 grid_offset;  // The offset to a grid that is fixed in the world, which keeps the noise fixed too.

// A caster's payload is its change of depth for each of its two standard deviations, in 1/16 texels.
uint encode_depth_gradient(vec2 gradient) {
    uvec2 codes = uvec2(ivec2(clamp(gradient * view_scale * 16.0 + 32768.5, 0.0, 65535.0)));
    return codes.x | codes.y << 16;
}

vec2 get_depth_gradient(uint payload) {
    return vec2(ivec2(payload & 0xFFFFu, payload >> 16) - 32768) / (16.0 * view_scale);
}

float get_depth_fraction(float depth) {
    return clamp((depth - view_near) / (view_far - view_near), 0.0, 1.0);
}

// Returns a lower bound of the depth fractions of a caster's samples.
float get_min_depth_fraction(float depth, uint payload) {
    return get_depth_fraction(depth - 3.0 * length(get_depth_gradient(payload)));
}

// Returns the depth fraction in the samples of `texel` that a caster occludes, and 1 in the others.
vec4 sample_caster(float opacity, ivec2 texel, float alpha, float depth) {
    uvec2 grid_texel = uvec2(texel + grid_offset);
    uint seed = (floatBitsToUint(opacity) & SEED_BITS) * 15485863u + grid_texel.x * 7919u + grid_texel.y * 104729u;
    vec4 thresholds = fract(hash_to_float(seed) + vec4(0.0, 0.25, 0.5, 0.75));
    return mix(vec4(1.0), vec4(get_depth_fraction(depth)), lessThan(thresholds, vec4(alpha)));
}
