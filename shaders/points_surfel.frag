// Draws a surfel into the G-buffer. For the depth test it curves away from the camera, so that among the overlapping
// surfels of one surface, each pixel gets the one with the nearest center.
#include "gbuffer_output.glsl"
#include "sample.glsl"
#include "surfels.glsl"

flat in vec4 center_and_radius;
flat in vec4 normal_and_thickness;
flat in uvec4 appearance_and_stencil;
flat in vec2 radii_px;
flat in vec2 roughness_and_seed;

const float CURVATURE = 0.5, MIN_INCIDENCE = 0.2;

// The radius of a rough surfel varies by these fractions: along its outline, and between the accumulated samples.
const float RAGGEDNESS = 0.22, SOFTNESS = 0.25;
const float GOLDEN_RATIO = 0.618034;

// Returns triangle waves from -1 to 1, with a period of 1.
vec3 get_waves(vec3 phases) {
    return 4.0 * abs(fract(phases) - 0.5) - 1.0;
}

// Returns the radius of the outline near `offset`, in radii. That of a rough surfel is no circle, and is soft.
float get_edge_radius(vec2 offset) {
    float seed = roughness_and_seed.y;
    vec2 axis = get_waves(vec3(seed, seed + 0.25, 0.0)).xy;
    offset = vec2(dot(offset, axis), dot(offset, vec2(-axis.y, axis.x)));
    vec3 waves = get_waves(offset * mat3x2(1.3, 0.2, -0.9, 1.7, 1.6, 2.3) + seed * vec3(17.0, 31.0, 53.0));
    // Interleaved gradient noise (Jimenez, 2014) hides the steps between the samples. The first has none.
    float dither = fract(52.9829 * fract(dot(gl_FragCoord.xy, vec2(0.0671106, 0.00583715)))) - 0.5;
    float phase = fract(0.5 + GOLDEN_RATIO * float(sample_index) + (sample_index > 0 ? 0.15 * dither : 0.0));
    float variation = RAGGEDNESS * dot(waves, vec3(0.7, 0.6, 0.5)) + SOFTNESS * (2.0 * phase - 1.0);
    return 1.0 + roughness_and_seed.x * (variation - 0.1);
}

void main() {
    Surfel surfel = unpack_surfel(center_and_radius, normal_and_thickness);
    SurfelHit hit = intersect_surfel(surfel, gl_FragCoord.xy);
    float squared_distance = dot(hit.offset, hit.offset), edge_radius = get_edge_radius(hit.offset.xy);
    if (squared_distance > edge_radius * edge_radius || hit.depth <= view_near) discard;
    uvec4 words = appearance_and_stencil;
    write_surface(Surface(words.x, words.y, radii_px.x, radii_px.y, vec2(0.0), words.z >> 1, (words.z & 1u) != 0u,
                          hit.depth), words.w);
    float curved_depth = hit.depth + CURVATURE * squared_distance * surfel.radius / max(hit.incidence, MIN_INCIDENCE);
    gl_FragDepth = to_window_depth(encode_depth(curved_depth));
}
