// Tests whether a receiver is visible in a depth map. Unlike a shadow, the result is binary, and it has no bias
// against other occluders: a receiver is offset along its normal only while its own surface is the occluder.
#include "shadows.glsl"

uniform sampler2DArray depth_maps;

const int MAX_OFFSET_STEPS = 3;
const float NORMAL_ERROR = 0.01;

struct DepthMap {
    int layer;
    mat3 axes;
    vec2 size;
    float scale;
    bool is_perspective;
};

// Returns the surface in the texel of `position`, limited to the depth of `position`. Both are in the map's axes.
vec3 find_occluder(vec3 position, DepthMap map) {
    vec2 pixel = position.xy * map.scale / (map.is_perspective ? position.z : 1.0) + 0.5 * map.size;
    pixel = floor(clamp(pixel, vec2(0.0), map.size - 1.0));
    float depth = min(texelFetch(depth_maps, ivec3(pixel, map.layer), 0).x, position.z);
    return vec3((pixel + 0.5 - 0.5 * map.size) / map.scale * (map.is_perspective ? depth : 1.0), depth);
}

// The receiver's position is relative to the map's origin. Its normal is on the side that is tested.
bool is_visible_in_map(Receiver receiver, DepthMap map) {
    bool is_rough = receiver.normal == vec3(0.0);
    vec3 position = map.axes * receiver.position, map_up = map.axes * up;
    vec3 normal = is_rough ? map_up : map.axes * receiver.normal;
    float cosine = dot(normal, map.is_perspective ? normalize(position) : vec3(0.0, 0.0, 1.0));
    bool is_front_facing = is_rough || cosine < (receiver.point_radius > 0.0 ? 0.1 : 0.02);

    // Squares that are anchored at their tops protrude from every surface that is not level.
    position += normal * receiver.point_radius * max(abs(normal.x) + abs(normal.y) - dot(normal, map_up), 0.0);
    float texel_size = (map.is_perspective ? position.z : 1.0) / map.scale;
    float step_size = max(0.5 * texel_size, 0.25 * receiver.point_radius) + 0.5 * receiver.position_tolerance;
    float thickness = is_rough ? 2.0 * (receiver.point_radius + step_size) : 0.25 * texel_size;
    bool is_visible = false, is_own_surface = is_front_facing;
    for (int i = 0; i <= MAX_OFFSET_STEPS && is_own_surface && !is_visible; i++) {
        vec3 offset_position = position + normal * step_size * float(i);
        vec3 occluder = find_occluder(offset_position, map);
        is_visible = occluder.z >= offset_position.z - thickness;
        is_own_surface = abs(dot(occluder - position, normal))
            < 2.0 * step_size + 0.5 * texel_size + NORMAL_ERROR * distance(occluder, position);
        // Without a plane, ground differs from a wall in that it is much nearer just below the occluder.
        if (is_rough) {
            is_own_surface = is_own_surface
                || find_occluder(occluder - 2.0 * step_size * map_up, map).z < occluder.z - 4.0 * step_size;
        }
    }
    return is_visible;
}
