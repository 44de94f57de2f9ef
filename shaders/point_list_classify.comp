// Culls each page and selects its draw method, as viewer/render/cpu_point_list.py does, and counts the pages of each
// method. This is the first pass of a stable counting sort, so the list does not depend on the order of the threads.
#include "clip_box.glsl"
#include "point_candidates.glsl"

layout(local_size_x = 256) in;

uniform int tile_count;
uniform bool has_stencil;
uniform bool is_size_fixed;
uniform float default_diameter_px;
uniform float max_diameter_px;
uniform vec4 method_limits_px;  // The fields of MethodLimits in viewer/render/point_list.py.
uniform vec2 decimation_limits;  // The spacing in pixels below which a page is decimated, and the density that it keeps.
uniform float min_diameter_px;
// The bits of the largest estimated diameter of a surfel in this frame. Positive floats order as their bits do.
layout(r32ui, binding = 0) uniform uimage2D max_surfel_diameter;

const int WORD_COUNT = GROUP_SIZE / 32;
shared uint method_masks[METHOD_COUNT * WORD_COUNT];
shared uint group_max_diameter;

int find_tile(int index) {
    int low = 0;
    for (int stride = 1 << findMSB(tile_count); stride > 0; stride >>= 1) {
        int middle = min(low + stride, tile_count - 1);
        low = tiles[middle].first_candidate <= index ? middle : low;
    }
    return low;
}

float get_clamped_pixels_per_unit(float depth) {
    return get_pixels_per_unit(max(depth, 1e-9));
}

bool intersects_view(vec3 center, float radius) {
    vec2 half_widths = 0.5 * view_size / view_scale;
#if PERSPECTIVE
    vec2 distances = (half_widths * center.z - abs(center.xy)) * inversesqrt(1.0 + half_widths * half_widths);
#else
    vec2 distances = half_widths - abs(center.xy);
#endif
    return min(distances.x, distances.y) >= -radius;
}

bool intersects_clip_box(vec3 center, float radius) {
    bool intersects = true;
#ifdef CLIP_BOX
    for (int axis = 0; axis < 3; axis++) {
        float margin = radius * length(clip_box[axis].xyz);
        intersects = intersects && abs(dot(clip_box[axis], vec4(center, 1.0))) <= 1.0 + margin;
    }
#endif
    return intersects;
}

int select_method(Candidate candidate, out float estimated_px) {
    vec3 center = candidate.center;
    float radius = candidate.radius, diameter = candidate.point_diameter;
    bool has_world_size = diameter > 0.0 && !is_size_fixed;
    float projected_px = diameter * get_clamped_pixels_per_unit(center.z - radius);
    float margin = has_world_size ? diameter : default_diameter_px / get_clamped_pixels_per_unit(center.z + radius);
    bool is_drawn = candidate.tile.is_fallback == 0u || candidate.is_in_gap
        || candidate.page.is_ambiguous != 0u && has_stencil;
    is_drawn = is_drawn && candidate.page.kind == 0u && projected_px >= min_diameter_px
        && intersects_view(center, radius + margin) && intersects_clip_box(center, radius);

    float drawn_px = min(has_world_size ? projected_px : default_diameter_px, max_diameter_px);
    int method = drawn_px >= method_limits_px.y ? SPRITE_QUADS : drawn_px >= method_limits_px.x ? SPRITES : SCATTERED;
    float spacing_px = projected_px / float(diameter_to_spacing_ratio);
    if (method == SCATTERED && spacing_px > 0.0 && spacing_px < decimation_limits.x) {
        float level = -log2(spacing_px * spacing_px * decimation_limits.y);
        method += int(clamp(level, 0.0, float(METHOD_COUNT - 1 - SCATTERED)));
    }
    estimated_px = diameter * get_clamped_pixels_per_unit(max(center.z - radius, 0.5 * radius));
#if DRAWS_SURFELS
    if (projected_px >= method_limits_px.x)
        method = estimated_px >= method_limits_px.z || drawn_px >= method_limits_px.w ? SURFEL_QUADS : SURFEL_SPRITES;
#endif
    return is_drawn ? method : CULLED;
}

void main() {
    int thread = int(gl_LocalInvocationID.x), group = get_work_group_index(), index = group * GROUP_SIZE + thread;
    if (thread < METHOD_COUNT * WORD_COUNT) method_masks[thread] = 0u;
    if (thread == 0) group_max_diameter = 0u;
    barrier();

    int loaded_index = min(index, candidate_count - 1), tile = find_tile(loaded_index);
    float estimated_px;
    int method = select_method(load_candidate(loaded_index, tile), estimated_px);
    // No surfel is blended unless the estimate for at least one exceeds the minimum.
    bool skips_blending = min_diameter_px > 0.0
        && uintBitsToFloat(imageLoad(max_surfel_diameter, ivec2(0)).x) <= min_diameter_px;
    if (index >= candidate_count || skips_blending) method = CULLED;
    if (method != CULLED) {
        atomicOr(method_masks[method * WORD_COUNT + (thread >> 5)], 1u << (thread & 31));
        if (DRAWS_SURFELS != 0 && min_diameter_px == 0.0) atomicMax(group_max_diameter, floatBitsToUint(estimated_px));
    }
    barrier();

    int rank = 0, count = 0;
    for (int word = 0; word < WORD_COUNT; word++) {
        uint earlier_threads = word < thread >> 5 ? ~0u : word == thread >> 5 ? (1u << (thread & 31)) - 1u : 0u;
        rank += bitCount(method_masks[max(method, 0) * WORD_COUNT + word] & earlier_threads);
        count += bitCount(method_masks[min(thread, METHOD_COUNT - 1) * WORD_COUNT + word]);
    }
    if (index < candidate_count) keys[index] = method == CULLED ? CULLED : tile << 12 | rank << 4 | method;
    if (thread < METHOD_COUNT && group < get_group_count()) offsets[thread * get_group_count() + group] = count;
    if (thread == 0 && group_max_diameter != 0u) imageAtomicMax(max_surfel_diameter, ivec2(0), group_max_diameter);
}
