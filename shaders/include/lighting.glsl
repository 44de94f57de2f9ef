// Computes the light on a surface: direct sunlight where it is unshadowed, and otherwise skylight.
#include "shadows.glsl"

// Returns the fraction of the sunlight that reaches `receiver`.
float compute_direct_light(Receiver receiver, bool receives_shadows) {
    float direct = compute_sunlight(receiver);
#if OPAQUE_SHADOWS
    // The shadow bias is largest at grazing angles, so the maps miss a side that faces slightly away from the sun.
    // For a surface seen edge-on, the upper side is taken as the visible one.
    float visible_side = dot(receiver.normal, 0.3 * up - get_view_direction(receiver.position));
    float backfacing = smoothstep(0.0, 0.05, -sign(visible_side) * dot(receiver.normal, sun));
    direct *= 1.0 - smoothstep(0.05, 0.25, abs(visible_side)) * backfacing;
#endif
    return receives_shadows ? direct : 1.0;
}

// Returns a factor for the surface's color. A zero `normal` means baked lighting, which only shadows dim.
vec3 compute_illumination(float direct, vec3 normal) {
    if (normal == vec3(0.0)) return mix(ambient_color, vec3(1.0), direct);
    // The sky is brighter overhead and toward the sun, which keeps shapes distinguishable in shadow.
    vec3 sky = ambient_color * (0.92 + 0.16 * dot(normal, up) + 0.14 * dot(normal, sun));
    return mix(sky, vec3(1.0), direct * sqrt(max(dot(normal, sun), 0.0)));
}
