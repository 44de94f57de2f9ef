// Samples cascaded shadow maps with 3x3 percentage-closer filtering, and blends between adjacent cascades.
// Opaque casters are in one atlas. Splats are in another at half the resolution, with four samples per texel.
#include "sample.glsl"
#include "sky.glsl"
#include "view.glsl"

uniform sampler2D shadow_atlas;
uniform sampler2D splat_shadow_atlas;
uniform mat3 sun_axes;  // The rotation from the camera's view space to the sun's.
uniform float ground_slope;          // The maximum depth gradient of roughly level ground in a map.
uniform vec4 cascade_transforms[4];  // The camera's texel in the map, and the texels per world unit.
uniform vec4 cascade_depths[4];      // The camera's depth past the near plane, the depth range, the maximum distance.
uniform vec4 cascade_rectangles[4];  // The map's origin in the atlas, and its size.

// The angular radius of the sun for soft shadows, about three times the true one. It is limited in texels.
const float SUN_RADIUS = 0.014, MAX_PENUMBRA_TEXELS = 10.0;
const float CASCADE_BLEND_FRACTION = 0.2;
const float SCATTERED_CASTER_TEXELS = 2.0;

// Whether the receiver is a capture. The upper half of the opaque atlas then has the same maps without captures.
bool uses_capture_maps = false;

// A surface position that may be in shadow. Its own surface is in the maps too, as squares that face the sun and
// therefore protrude from it. The depth bias must cover that distance, and no more.
struct Receiver {
    vec3 position;             // In view space.
    vec3 normal;               // Zero where the surface is rough or unknown.
    float point_radius;        // The radius of the surface's points.
    float position_tolerance;  // The maximum error of `position`.
};

// A receiver's coordinates in one map. Depths are in texels.
struct ShadowCoordinates {
    vec2 texel;
    float depth;
    float depth_range;
    float texels_per_unit;
    float margin;  // How far a lookup may be offset without leaving the map.
};

// Returns quadratic B-spline weights, which hide the outlines of texels.
vec3 get_spline_weights(float offset) {
    return vec3(0.5 * (0.5 + offset) * (0.5 + offset), 0.75 - offset * offset,
                0.5 * (0.5 - offset) * (0.5 - offset));
}

// On llvmpipe, this is twice as fast as texelFetch.
vec4 sample_nearest(sampler2D atlas, ivec2 texel) {
    return textureLod(atlas, (vec2(texel) + 0.5) / vec2(textureSize(atlas, 0)), 0.0);
}

float sample_opaque_depth(ivec2 texel) {
    return sample_nearest(shadow_atlas, texel + ivec2(0, uses_capture_maps ? textureSize(shadow_atlas, 0).x : 0)).x;
}

// Returns the unshadowed fraction in one atlas. A caster counts if it is in front of a cone around the receiver's
// plane, which has the depth `gradient`.
float filter_shadow_map(ShadowCoordinates coordinates, vec2 gradient, float cone_slope, bool is_splat_atlas) {
    float texel_scale = is_splat_atlas ? 2.0 : 1.0;
    vec2 center = coordinates.texel / texel_scale, center_offset = floor(center) + 0.5 - center;
    vec3 x_weights = get_spline_weights(center_offset.x), y_weights = get_spline_weights(center_offset.y);
    float lit = 0.0;
    float depth_scale = 1.0 / coordinates.depth_range;
    for (int y = -1; y <= 1; y++) {
        for (int x = -1; x <= 1; x++) {
            vec2 offset = (center_offset + vec2(x, y)) * texel_scale;
            float depth = coordinates.depth + dot(gradient, offset) - cone_slope * max(abs(offset.x), abs(offset.y));
            // An empty texel must not shadow a receiver beyond the far plane.
            depth = min(depth, 0.9999 * coordinates.depth_range);
            ivec2 texel = ivec2(center) + ivec2(x, y);
            float fraction = is_splat_atlas
                ? dot(step(depth * depth_scale - 2e-5, sample_nearest(splat_shadow_atlas, texel)),
                      vec4(0.25))
                : clamp(sample_opaque_depth(texel) * coordinates.depth_range - depth + 1.0, 0.0, 1.0);
            lit += x_weights[x + 1] * y_weights[y + 1] * fraction;
        }
    }
    return lit;
}

// Returns the texel offset at which a ray toward this sample's part of the sun's disc passes the nearest caster.
// Averaged over the samples, the offset lookups give a penumbra that widens with the distance from the caster.
vec2 find_penumbra_offset(ShadowCoordinates coordinates, vec2 gradient, float cone_slope) {
    float caster_distance = 0.0;
    for (int i = 0; i < 3; i++) {
        vec2 offset = sample_disc * coordinates.margin * (i == 2 ? 1.0 : 0.35 * float(i));
        float depth = 1.0;
#if OPAQUE_SHADOWS
        depth = sample_opaque_depth(ivec2(coordinates.texel + offset));
#endif
#if SPLAT_SHADOWS
        depth = min(depth, sample_nearest(splat_shadow_atlas, ivec2(0.5 * (coordinates.texel + offset))).x);
#endif
        float distance_texels = coordinates.depth + dot(gradient, offset) - depth * coordinates.depth_range;
        caster_distance = max(caster_distance, distance_texels - cone_slope * length(offset));
    }
    return sample_disc * min(SUN_RADIUS * caster_distance, coordinates.margin);
}

// Returns the unshadowed fraction in one cascade.
float sample_cascade(ShadowCoordinates coordinates, Receiver receiver, vec2 gradient, float cone_slope) {
    float slope = abs(gradient.x) + abs(gradient.y) + cone_slope;
    coordinates.depth -= slope * receiver.position_tolerance * coordinates.texels_per_unit;
#if IS_JITTERED
    vec2 offset = find_penumbra_offset(coordinates, gradient, cone_slope);
    coordinates.texel += offset;
    coordinates.depth += dot(gradient, offset) - cone_slope * length(offset);
#endif
    float lit = 1.0;
#if SPLAT_SHADOWS
    lit *= filter_shadow_map(coordinates, gradient, cone_slope, true);
#endif
#if OPAQUE_SHADOWS
    coordinates.depth -= slope * max(receiver.point_radius * coordinates.texels_per_unit, SCATTERED_CASTER_TEXELS);
    lit *= filter_shadow_map(coordinates, gradient, cone_slope, false);
#endif
    return lit;
}

// Returns the fraction of full sunlight that reaches `receiver`.
float compute_sunlight(Receiver receiver) {
#if OPAQUE_SHADOWS || SPLAT_SHADOWS
    vec3 position = sun_axes * receiver.position, normal = sun_axes * receiver.normal;
    float slope = length(normal.xy) / max(abs(normal.z), 1e-6), max_slope = max(8.0, ground_slope);
    slope = min(slope, max_slope);
    vec2 gradient = -normal.xy * sign(normal.z) / max(abs(normal.z), length(normal.xy) / max_slope + 1e-6);
    // An error in the normal has a larger effect at a grazing angle.
    float cone_slope = normal == vec3(0.0) ? ground_slope : 0.3 + 0.025 * slope * slope;

    float range = length(receiver.position);
    // Iterating from coarse to fine leaves the two finest cascades that contain the receiver.
    ShadowCoordinates current = ShadowCoordinates(vec2(4.0), -1e9, 1.0, 0.0, 0.0), coarser = current;
    float weight = 1.0;
    for (int i = 3; i >= 0; i--) {
        float texels_per_unit = cascade_transforms[i].z;
        vec2 texel = cascade_transforms[i].xy + position.xy * texels_per_unit;
        vec3 depths = cascade_depths[i].xyz;
        if (range < depths.z && texel == clamp(texel, vec2(3.0), cascade_rectangles[i].zw - 3.0)) {
            coarser = current;
            vec2 margins = min(texel, cascade_rectangles[i].zw - texel) - 3.0;
            // The texel is rounded first, so that the map's origin in the atlas cannot change the last bit.
            current = ShadowCoordinates(floor(texel * 256.0) / 256.0 + cascade_rectangles[i].xy,
                                        (depths.x + position.z) * texels_per_unit, depths.y * texels_per_unit,
                                        texels_per_unit, min(min(margins.x, margins.y), MAX_PENUMBRA_TEXELS));
            weight = min((1.0 - range / depths.z) / CASCADE_BLEND_FRACTION, 1.0);
        }
    }
    // This is a loop because llvmpipe executes both sides of a branch, but exits a loop early.
    float lit = 0.0, remaining_weight = 1.0;
    do {
        lit += weight * sample_cascade(current, receiver, gradient, cone_slope);
        remaining_weight -= weight;
        current = coarser;
        weight = remaining_weight;
    } while (remaining_weight > 0.0);
    return sun_intensity * lit;
#else
    return sun_intensity;
#endif
}
