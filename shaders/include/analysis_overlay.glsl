// Colors a surface by its visibility to observers, and by its hours of sun. See viewer/render/analysis_overlay.py.
#include "visibility.glsl"

uniform int observer_count;
uniform vec4 observer_positions[8];  // w is the range.
uniform vec4 observer_forwards[8];   // w is the cosine of half the field of view.
uniform vec4 observer_rights[8];     // w is the size of a cube face in texels.
uniform mat3 face_axes[6];
uniform int horizon_mask;  // A bit for each observer that has a horizon table.
uniform float target_height;

uniform sampler2D sun_map;  // Hours and height.
uniform mat3 sun_map_axes;
uniform vec3 sun_map_corner;
uniform float sun_map_cell_size;
uniform float sun_map_tolerance;
uniform float daylight_hours;
uniform vec3 sun_hours_colors[5];

const vec3 VISIBLE_COLOR = vec3(0.10, 0.90, 0.20), HIDDEN_COLOR = vec3(0.95, 0.10, 0.10);

const int LAYERS_PER_OBSERVER = 7, HORIZON_LAYER = 6;
const float HORIZON_COLUMNS_PER_FACE = 256.0, HORIZON_ROWS = 512.0, HORIZON_BAND_TEXELS = 4.0;

// Returns whether `position`, in the axes of side face `face`, is just below the horizon of `observer`. Further
// below, the depth cube is precise enough, and also represents openings. See viewer/analysis/horizon.py.
bool is_below_horizon(int observer, int face, vec3 position, Receiver receiver) {
    float range = length(position.xz);
    float column = (float(face) + min(0.5 + 0.5 * position.x / position.z, 0.999)) * HORIZON_COLUMNS_PER_FACE;
    float row = min(sqrt(range / observer_positions[observer].w), 0.999) * HORIZON_ROWS;
    ivec3 texel = ivec3(column, row, LAYERS_PER_OBSERVER * observer + HORIZON_LAYER);
    float horizon = texelFetch(depth_maps, texel, 0).x * range;
    float target = texelFetch(depth_maps, texel + ivec3(0, HORIZON_ROWS, 0), 0).x * range;
    // A height in the image is accurate only to a pixel, so a receiver on the ground takes the table's height.
    float depth = horizon - (abs(position.y - target) < 2.0 * receiver.position_tolerance ? target : position.y);
    float band = HORIZON_BAND_TEXELS * 2.0 * position.z / observer_rights[observer].w + 2.0 * receiver.point_radius;
    return depth > 0.0 && depth < band;
}

// Returns two bit masks: the observers whose range and field of view contain `receiver`, and those that see it.
ivec2 query_observers(Receiver receiver) {
    ivec2 masks = ivec2(0);
    // A raised target is not on a surface, so the normal of the ground under it does not apply.
    if (target_height > 0.0 && dot(receiver.normal, up) > 0.3) receiver.normal = vec3(0.0);
    receiver.position += target_height * up;
    vec2 margins = max(vec2(receiver.point_radius, receiver.position_tolerance) - target_height, 0.0);
    for (int i = 0; i < observer_count; i++) {
        mat3 axes = transpose(mat3(observer_rights[i].xyz, up, observer_forwards[i].xyz));
        Receiver target = Receiver(receiver.position - observer_positions[i].xyz, receiver.normal,
                                   margins.x, margins.y);
        vec3 position = axes * target.position, distances = abs(position);
        float range = length(position.xz), face_size = observer_rights[i].w;
        if (range > observer_positions[i].w || position.z < observer_forwards[i].w * range) continue;
        int face = distances.y > max(distances.x, distances.z) ? (position.y > 0.0 ? 4 : 5)
                 : distances.x > distances.z ? (position.x > 0.0 ? 1 : 3) : (position.z > 0.0 ? 0 : 2);
        bool has_horizon = face < 4 && (horizon_mask >> i & 1) != 0;
        bool is_hidden = has_horizon && is_below_horizon(i, face, face_axes[face] * position, receiver);
        // With a horizon table, the cube test uses the ray above the target, so its errors favor visibility.
        target.position += has_horizon ? up * max(distances.x, distances.z) / face_size : vec3(0.0);
        DepthMap map = DepthMap(LAYERS_PER_OBSERVER * i + face, face_axes[face] * axes, vec2(face_size),
                                0.5 * face_size, true);
        bool is_visible = !is_hidden && is_visible_in_map(target, map);
        masks |= ivec2(1, is_visible) << i;
    }
    return masks;
}

// Returns the hours of the nearest cell at the receiver's height, or -1 on walls, under cover and outside the map.
float sample_sun_map(Receiver receiver) {
    vec3 position = sun_map_axes * (receiver.position - sun_map_corner) / sun_map_cell_size;
    float hours = -1.0, min_distance =
        2.5 + (2.0 * (receiver.point_radius + receiver.position_tolerance) + sun_map_tolerance) / sun_map_cell_size;
    ivec2 size = textureSize(sun_map, 0);
    for (int i = 0; i < 9; i++) {
        ivec2 cell = clamp(ivec2(floor(position.xy)) + ivec2(i % 3, i / 3) - 1, ivec2(0), size - 1);
        vec2 value = texelFetch(sun_map, cell, 0).xy;
        float cell_distance = distance(position, vec3(vec2(cell) + 0.5, max(value.y / sun_map_cell_size, -1e15)));
        hours = cell_distance < min_distance ? value.x : hours;
        min_distance = min(cell_distance, min_distance);
    }
    return hours;
}

// `receiver` is in view space. `color` and the result are sRGB.
vec3 apply_analysis_overlay(vec3 color, Receiver receiver) {
#ifdef SUN_HOURS
    float hours = sample_sun_map(receiver), index = 4.0 * clamp(hours / max(daylight_hours, 1e-6), 0.0, 1.0);
    int stop = min(int(index), 3);
    color = hours < 0.0 ? vec3(dot(color, vec3(0.3, 0.6, 0.1)))
                        : mix(sun_hours_colors[stop], sun_hours_colors[stop + 1], index - float(stop));
#endif
#ifdef SIGHTLINES
    // The side that faces the camera is tested. For a surface seen edge-on, that is taken to be the upper side.
    receiver.normal *= dot(receiver.normal, 0.3 * up - get_view_direction(receiver.position)) < 0.0 ? -1.0 : 1.0;
    ivec2 masks = query_observers(receiver);
#ifdef SUN_HOURS
    // Visibility is drawn in stripes, so that the sun map's colors remain visible between them.
    masks.x *= int(
        fract((receiver.position.x + receiver.position.y) * get_pixels_per_unit(receiver.position.z) / 12.0) < 0.3);
#endif
    color = masks.x == 0 ? color : mix(color, masks.y != 0 ? VISIBLE_COLOR : HIDDEN_COLOR, 0.45);
#endif
    return color;
}
