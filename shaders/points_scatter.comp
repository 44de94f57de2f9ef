// Rasterizes small points in software, with one work group per page, following Schütz, Kerbl and Wimmer
// (arXiv 2104.07526). Without 64-bit atomics it takes two passes: the first finds the minimum key in each pixel, and
// the second the minimum ID among the points with that key. Neither depends on the order of the threads.
#include "points.glsl"
#include "work_group.glsl"
#ifdef INDIRECT
#include "point_list_commands.glsl"
#endif

#define THREAD_COUNT 128
layout(local_size_x = THREAD_COUNT) in;

#ifndef INDIRECT
uniform int row_count;
#endif
TEXELS(2D, r32ui) keys;
layout(r32ui, binding = 0) uniform uimage2D target_image;

void main() {
#ifdef INDIRECT
    int row = min(method_starts[SCATTERED] + get_work_group_index(), method_starts[METHOD_COUNT] - 1), level = 0;
    for (int method = SCATTERED + 1; method < METHOD_COUNT; method++) level += int(row >= method_starts[method]);
#else
    int row = first_row + min(get_work_group_index(), row_count - 1), level = decimation_level;
#endif
    Page page = load_page(row);
    int index = int(gl_LocalInvocationID.x) << level & PAGE_POINTS - 1;
    do {
        ivec2 texel;
        uint key;
        bool is_in_target = scatter_point(project_point(page, index), texel, key);
#if WRITES_IDS
        if (is_in_target && key == fetch(keys, texel).x)
            imageAtomicMin(target_image, texel, uint(row * PAGE_POINTS + index));
#else
        if (is_in_target) imageAtomicMin(target_image, texel, key);
#endif
        index += THREAD_COUNT << level;
    } while (index < page.count);
}
