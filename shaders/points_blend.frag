// Adds a surfel's weighted attributes to the pixels where it lies on the visible surface. This is the attribute pass
// of surface splatting (Botsch, Hornung, Zwicker and Kobbelt, 2005).
#include "gbuffer.glsl"
#include "surfels.glsl"

flat in vec4 center_and_radius;
flat in vec4 normal_and_thickness;
flat in uvec4 appearance_and_stencil;
flat in vec2 radii_px;

layout(location = 0) out vec4 color_and_weight;
layout(location = 1) out vec4 normal_and_depth;

// The weight falls to zero at this distance from the visible surface, in radii.
const float FLAT_TOLERANCE = 0.9, ROUND_TOLERANCE = 2.5, MIN_INCIDENCE = 0.25;

void main() {
    Surfel surfel = unpack_surfel(center_and_radius, normal_and_thickness);
    SurfelHit hit = intersect_surfel(surfel, gl_FragCoord.xy);
    Surface visible = load_surface(ivec2(gl_FragCoord.xy));
    uvec4 words = appearance_and_stencil;
    float depth_offset = hit.depth - visible.depth;
    float tolerance = words.y == 0u && visible.normal == 0u ? ROUND_TOLERANCE : FLAT_TOLERANCE;
    float separation = depth_offset * max(hit.incidence, MIN_INCIDENCE) / (tolerance * surfel.radius);
    float radial_falloff = max(1.0 - dot(hit.offset, hit.offset) / (SUPPORT_RADII * SUPPORT_RADII), 0.0);
    float depth_falloff = max(1.0 - separation * separation, 0.0);
    // The cube approximates a Gaussian, and ends smoothly.
    float weight = radial_falloff * radial_falloff * radial_falloff * depth_falloff * depth_falloff;
    weight *= get_blend_fraction(radii_px.x);
    bool is_masked = visible.stencil_id > words.z >> 1 && visible.stencil_id < words.w;
    weight = visible.depth == 0.0 || is_masked || visible.color >> 24 != words.x >> 24 ? 0.0 : weight;
    Surface own = visible;
    own.color = words.x;
    color_and_weight = weight * vec4(get_surface_color(own), 1.0);
    normal_and_depth = weight * vec4(words.y != 0u ? surfel.normal : vec3(0.0), depth_offset);
}
