// Chooses where the perspective projection of a splat is linearized. An expansion at the center diverges near the
// camera plane, where it spreads a splat that is beside the eye over the whole image.
#include "splats.glsl"
#include "view.glsl"

struct Linearization {
    vec2 slope;    // x and y over z of the expansion point.
    float depth;   // The depth of the expansion point.
    float scale;   // Pixels per unit.
    float weight;  // A factor for the opacity.
};

// The guard band is this multiple of the frustum's width and height, as in Kerbl et al.
const float GUARD_BAND_SCALE = 1.3;
// These are in standard deviations of the splat.
const float MAX_EXPANSION_OFFSET = 3.5, MIN_SCALING_DEPTH = 2.5;
const vec2 EYE_FADE_RANGE = vec2(1.0, 3.0);

// Returns the offset, in the splat's axes, to its densest point within the slopes ±`limits`. That is an active-set
// solution: onto the side plane that is violated most, and then along it onto an adjacent one.
vec3 find_densest_offset(Splat splat, vec2 limits) {
    mat3 rows = transpose(splat.axes);
    vec3 normal = vec3(0.0);
    vec2 other_axis = vec2(0.0);
    float max_distance = 0.0;
    for (int i = 0; i < 4; i++) {
        vec2 side = vec2(i < 2, i >= 2) * float(i % 2 * 2 - 1);
        vec3 plane = vec3(side, -dot(abs(side), limits)), gradient = rows * plane;
        float inverse_length = inversesqrt(dot(gradient, gradient));
        float plane_distance = dot(plane, splat.position) * inverse_length;
        if (plane_distance > max_distance) {
            max_distance = plane_distance;
            normal = gradient * inverse_length;
            other_axis = abs(side.yx);
        }
    }
    vec3 offset = -max_distance * normal, position = splat.position + splat.axes * offset;
    vec3 plane = vec3(other_axis * sign(position.xy), -dot(other_axis, limits)), gradient = rows * plane;
    vec3 tangent = gradient - normal * dot(normal, gradient);
    return offset - tangent * max(dot(plane, position), 0.0) / max(dot(tangent, tangent), 1e-30);
}

// For a splat whose center is within the guard band and several standard deviations in front of the camera plane,
// this is the usual expansion at the center. The result is continuous in the camera's pose.
Linearization linearize_projection(Splat splat) {
    vec2 limits = GUARD_BAND_SCALE * 0.5 * view_size / view_scale;
    vec3 position = splat.position, offset = vec3(0.0);
    if (any(greaterThan(abs(position.xy), limits * position.z))) {
        offset = find_densest_offset(splat, limits);
        position += splat.axes * offset;
    }
    // A splat that contains the eye covers every pixel, and has no outline to project.
    vec3 variances = vec3(dot(splat.axes[0], splat.axes[0]), dot(splat.axes[1], splat.axes[1]),
                          dot(splat.axes[2], splat.axes[2]));
    float weight = smoothstep(EYE_FADE_RANGE.x, EYE_FADE_RANGE.y, min(length(position * splat.axes / variances), 1e6));
    // At a smaller depth, the ellipse would extend far past the vanishing line of the splat's plane.
    float scaling_depth = max(position.z, MIN_SCALING_DEPTH * length(transpose(splat.axes)[2]));
    return Linearization(clamp(position.xy / position.z, -limits, limits), position.z, view_scale / scaling_depth,
                         length(offset) < MAX_EXPANSION_OFFSET ? weight : 0.0);
}
