// Intersects view rays with the ground plane, in view space. See viewer/geo/ground_plane.py.
#include "view.glsl"

uniform vec3 ground_center;
uniform vec3 ground_up;
uniform float ground_radius;
uniform float ground_curvature;
uniform float ground_hiding_depth;  // The plane hides the content that is further than this below it.

const float GROUND_FADE_START = 0.45;

struct GroundHit {
    vec3 position;
    vec3 normal;
    float opacity;  // It is 0 where the ray misses the plane.
};

float get_height_above_ground(vec3 position) {
    vec3 offset = position - ground_center;
    return dot(offset, ground_up + 0.5 * ground_curvature * offset);
}

// Returns where a ray crosses the plane downwards. An orthographic ray also extends behind `origin`.
GroundHit intersect_ground(vec3 origin, vec3 direction) {
    float height = get_height_above_ground(origin);
    float descent = -dot(direction, ground_up + ground_curvature * (origin - ground_center));
    float discriminant = descent * descent - 2.0 * ground_curvature * height;
    bool is_hit = descent > 1e-6 && discriminant >= 0.0 && (height > 0.0 || PERSPECTIVE == 0);
    vec3 position = origin + direction * (is_hit ? 2.0 * height / (descent + sqrt(discriminant)) : 0.0);
    vec3 offset = position - ground_center;
    float opacity = 1.0 - smoothstep(GROUND_FADE_START, 1.0, length(offset) / ground_radius);
    return GroundHit(position, normalize(ground_up + ground_curvature * offset), is_hit ? opacity : 0.0);
}

// Returns whether content that is within `margin` of `position` is hidden wherever the plane is hit.
bool is_under_ground(vec3 position, float margin) {
    return get_height_above_ground(position) < -ground_hiding_depth - margin;
}
