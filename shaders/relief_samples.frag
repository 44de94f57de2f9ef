// Estimates each pixel's normal and ambient occlusion from the depths around it.
// Taps come in opposite pairs, whose elevations above the tangent plane cancel on any plane even if the normal is
// wrong, so noisy level ground stays even. Their radii grow geometrically, from a few points to a tenth of the image,
// which shows a kerb and a valley alike. The pattern differs within 2x2 pixels, and between accumulated samples.
#include "sample.glsl"
#include "view.glsl"

TEXELS(2D, rg32f) relief_depth;
uniform vec3 up;
uniform vec3 slope_light;

layout(location = 0) out vec4 occlusion_slope_and_depth;

const int PAIR_COUNT = 5;
const float MAX_RADIUS_FRACTION = 0.1;
const float GOLDEN_ANGLE = 2.399963;
// An occluder counts half at this many times the distance at which the tangent plane would be hit.
const float OCCLUDER_RANGE = 3.0;
const float OCCLUSION_BIAS = 0.04, OCCLUSION_STRENGTH = 1.5, MIN_OCCLUSION_FACTOR = 0.5;
const float SLOPE_STRENGTH = 0.6, STEEPNESS_STRENGTH = 0.08, MIN_SLOPE_FACTOR = 0.62, MAX_SLOPE_FACTOR = 1.16;
// Changes of brightness below this come mostly from noise, and are suppressed.
const float SLOPE_NOISE = 0.05;

ivec2 center_texel;
vec3 center;

// Returns the offset from `center` to the surface at `offset` texels, and in w whether there is one.
vec4 load_offset(ivec2 offset) {
    ivec2 texel = clamp(center_texel + offset, ivec2(0), (ivec2(view_size) - 1) / 2);
    float depth = fetch(relief_depth, texel).x;
    bool exists = depth > 0.0 && texel == center_texel + offset;
    return exists ? vec4(unproject_pixel(vec2(2 * texel) + 0.5, depth) - center, 1.0) : vec4(0.0);
}

// Returns the surface's direction along `offset`, and in w how nearly straight it is there.
vec4 estimate_tangent(ivec2 offset) {
    vec4 forward = load_offset(offset), backward = load_offset(-offset);
    vec2 squared_lengths = vec2(dot(forward.xyz, forward.xyz), dot(backward.xyz, backward.xyz));
    // A side that is much longer than the other crosses a silhouette, and is ignored.
    vec2 weights = vec2(forward.w, backward.w);
    weights *= mix(vec2(1.0), step(squared_lengths, 9.0 * squared_lengths.yx), weights.yx);
    float cosine = -dot(forward.xyz, backward.xyz) * inversesqrt(squared_lengths.x * squared_lengths.y + 1e-30);
    return vec4(weights.x * forward.xyz - weights.y * backward.xyz, forward.w != backward.w ? 1.0 : cosine);
}

// Returns the sine of the elevation of `offset` above the tangent plane, reduced for a distant occluder.
float get_elevation(vec4 offset, vec3 normal, float tolerance, float range) {
    float squared_length = dot(offset.xyz, offset.xyz) + 1e-30;
    float sine = (dot(offset.xyz, normal) - tolerance * offset.w) * inversesqrt(squared_length);
    return sine * range * range / (range * range + squared_length);
}

void main() {
    center_texel = ivec2(gl_FragCoord.xy);
    vec2 depth_and_radius = fetch(relief_depth, center_texel).xy;
    float depth = max(depth_and_radius.x, view_near), point_radius = 0.5 * depth_and_radius.y;
    center = unproject_pixel(vec2(2 * center_texel) + 0.5, depth);
    float texel_size = 2.0 / get_pixels_per_unit(depth);
    vec3 to_camera = -get_view_direction(center);

    // The baseline spans several points, so that single points have no relief.
    float min_radius = max(view_size.y / 480.0, 1.0) + 2.5 * point_radius;
    float angle = GOLDEN_ANGLE * float(sample_index);
    ivec2 axis = ivec2(round(min_radius * vec2(cos(angle), sin(angle))));
    vec4 first = estimate_tangent(axis), second = estimate_tangent(ivec2(-axis.y, axis.x));
    vec3 normal = cross(second.xyz / texel_size, first.xyz / texel_size);
    normal = normalize(normal + 1e-6 * to_camera);
    // Foliage has no tangent plane.
    float flatness = smoothstep(0.2, 0.85, min(first.w, second.w));
    float slope = SLOPE_STRENGTH * dot(normal - up, slope_light) - STEEPNESS_STRENGTH * (1.0 - dot(normal, up));
    slope *= smoothstep(0.0, SLOPE_NOISE, abs(slope));
    slope = clamp(1.0 + flatness * slope, MIN_SLOPE_FACTOR, MAX_SLOPE_FACTOR);
    normal = normalize(mix(to_camera + 0.9 * up, normal, flatness));

    int pattern = (center_texel.x & 1) + 2 * ((center_texel.x ^ center_texel.y) & 1);
    float phase = fract(0.25 * float(pattern) + 0.618034 * float(sample_index));
    float growth = pow(max(0.5 * MAX_RADIUS_FRACTION * view_size.y / min_radius, 2.0), 1.0 / float(PAIR_COUNT));
    float radius = min_radius * pow(growth, phase), occlusion = 0.0;
    float range_per_texel = OCCLUDER_RANGE * texel_size / max(dot(normal, to_camera), 0.3);
    angle += 0.785398 * float(pattern);
    vec2 direction = vec2(cos(angle), sin(angle));
    for (int i = 0; i < PAIR_COUNT; i++) {
        ivec2 offset = ivec2(round(radius * direction));
        float tolerance = 0.3 * point_radius * texel_size, range = radius * range_per_texel;
        occlusion += max(get_elevation(load_offset(offset), normal, tolerance, range)
                         + get_elevation(load_offset(-offset), normal, tolerance, range) - OCCLUSION_BIAS, 0.0);
        direction = mat2(cos(GOLDEN_ANGLE), sin(GOLDEN_ANGLE), -sin(GOLDEN_ANGLE), cos(GOLDEN_ANGLE)) * direction;
        radius *= growth;
    }
    float factor = mix(MIN_OCCLUSION_FACTOR, 1.0, exp(-OCCLUSION_STRENGTH * 2.0 * occlusion / float(PAIR_COUNT)));
    occlusion_slope_and_depth = depth_and_radius.x > 0.0 ? vec4(factor, slope, depth, 0.0) : vec4(1.0, 1.0, 0.0, 0.0);
}
