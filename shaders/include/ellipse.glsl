// Reads and evaluates a projected splat. All splat rasterizers use it.
#include "texture_table.glsl"

TEXELS(2D, r32ui) sorted_ids;
#ifdef PACKED_ELLIPSES
TEXELS(2D, r32f) splat_centers;  // Only the depth. See pack_ellipse().
const int COLOR_BITS = 8;
#else
TEXELS(2D, rgba32f) splat_centers;
const int COLOR_BITS = 10;
#endif
TEXELS(2D, rgba32ui) splat_shapes;

const ivec2 BIN_SIZE = ivec2(32, 32);
const float MIN_ALPHA = 1.0 / 255.0;
const float MAX_COLOR = 2.0;
const int MAX_COLOR_CODE = (1 << COLOR_BITS) - 1;
const float MAX_CENTER_PX = 32000.0;
// The low bits of a caster's opacity hold its random seed.
const uint SEED_BITS = 0xFFFu;
// The distance key of a splat that is not drawn.
const uint CULLED_KEY = 0xFFFFFFFFu;

struct Ellipse {
    vec2 center;
    float depth;
    float opacity;
    // The Cholesky factor of the inverse covariance. See whiten_offset().
    vec3 shape;
    // For the camera, the result of encode_ellipse_color(). For a caster, the depth gradient.
    uint payload;
};

#ifdef PACKED_ELLIPSES
// Packs all but the depth into one texel, because a tile rasterizer loads an ellipse once for each tile. The center
// has 24-bit fixed-point coordinates. The shape's components are below 2, and keep their sign, the low 5 bits of their
// exponent and 10 bits of mantissa, which llvmpipe decodes much faster than half floats.
uvec4 pack_ellipse(Ellipse ellipse) {
    uvec2 center = uvec2(ivec2(round(ellipse.center * 256.0))) << 8;
    uvec3 magnitudes = floatBitsToUint(max(abs(ellipse.shape), exp2(-31.0))) + 0x1000u;
    uvec3 shape = magnitudes >> 13 & 0x7FFFu | floatBitsToUint(ellipse.shape) >> 16 & 0x8000u;
    uint opacity = uint(int(sqrt(min(ellipse.opacity, 1.0)) * 255.0 + 0.5));
    return uvec4(center.x | shape.z & 255u, center.y | shape.z >> 8, shape.x | shape.y << 16,
                 ellipse.payload | opacity << 24);
}

Ellipse load_ellipse(int id) {
    ivec2 texel = get_table_texel(id);
    uvec4 words = fetch(splat_shapes, texel);
    uvec3 shape = uvec3(words.z << 13 & 0x0FFFE000u, uint(int(words.z) >> 3) & 0x8FFFE000u,
                        (words.x & 255u) << 13 | (words.y & 255u) << 21);
    float opacity_root = float(int(words.w >> 24)) * (1.0 / 255.0);
    return Ellipse(vec2(ivec2(words.xy) >> 8) * (1.0 / 256.0), fetch(splat_centers, texel).x,
                   opacity_root * opacity_root, uintBitsToFloat(shape | 0x30000000u), words.w);
}
#else
Ellipse load_ellipse(int id) {
    ivec2 texel = get_table_texel(id);
    vec4 center = fetch(splat_centers, texel);
    uvec4 shape = fetch(splat_shapes, texel);
    return Ellipse(center.xy, center.z, center.w, uintBitsToFloat(shape.xyz), shape.w);
}
#endif

Ellipse load_sorted_ellipse(int rank) {
    return load_ellipse(int(fetch(sorted_ids, get_table_texel(rank)).x));
}

uint encode_ellipse_color(vec3 color) {
    ivec3 channels = ivec3(min(color / MAX_COLOR, 1.0) * float(MAX_COLOR_CODE) + 0.5);
    return uint(channels.r | channels.g << COLOR_BITS | channels.b << 2 * COLOR_BITS);
}

vec3 get_ellipse_color(Ellipse ellipse) {
    ivec3 channels = ivec3(ellipse.payload) >> ivec3(0, 1, 2) * COLOR_BITS & MAX_COLOR_CODE;
    return vec3(channels) * (MAX_COLOR / float(MAX_COLOR_CODE));
}

// Converts `offset`, in pixels from the center, to standard deviations.
vec2 whiten_offset(vec3 shape, vec2 offset) {
    return vec2(dot(shape.xy, offset), shape.z * offset.y);
}

vec2 unwhiten_offset(vec3 shape, vec2 deviations) {
    float y = deviations.y / shape.z;
    return vec2((deviations.x - shape.y * y) / shape.x, y);
}

// Returns the radius in standard deviations at which a splat ends: 3, or less where its alpha reaches MIN_ALPHA.
float get_cutoff_radius(float opacity) {
    return sqrt(clamp(2.0 * log(opacity / MIN_ALPHA), 0.0, 9.0));
}

float get_cutoff_alpha(float opacity) {
    return max(opacity * 0.011109, MIN_ALPHA);
}

// Approximates exp(-squared / 2) within 0.001 up to 9, and falls to zero beyond. llvmpipe's exp() is 3x slower.
float evaluate_gaussian(float squared) {
    float root = max(1.0 + squared * (-0.1241828 + squared * (0.0072253 + squared * -0.0001971)), 0.0);
    root *= root;
    return root * root;
}

float compute_splat_alpha(float opacity, vec2 deviations) {
    float alpha = opacity * evaluate_gaussian(dot(deviations, deviations));
    return alpha > get_cutoff_alpha(opacity) ? alpha : 0.0;
}

// Returns the alpha and the depth of `ellipse` at `pixel`.
vec2 sample_ellipse(Ellipse ellipse, vec2 pixel) {
    return vec2(compute_splat_alpha(ellipse.opacity, whiten_offset(ellipse.shape, pixel - ellipse.center)),
                ellipse.depth);
}
