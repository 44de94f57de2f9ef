// Turns the counts of point_list_classify.comp into first rows, and writes the indirect commands. It is one group.
#include "point_candidates.glsl"

layout(local_size_x = 256) in;

const int PAGE_POINTS = 512, MAX_GROUPS_PER_DIMENSION = 65535;
shared int chunk_sums[GROUP_SIZE];
shared int starts[METHOD_COUNT + 1];

void main() {
    int thread = int(gl_LocalInvocationID.x), group_count = get_group_count(), count = METHOD_COUNT * group_count;
    int chunk_size = (count + GROUP_SIZE - 1) / GROUP_SIZE;
    int first = thread * chunk_size, end = min(first + chunk_size, count), sum = 0;
    for (int i = first; i < end; i++) sum += offsets[i];
    chunk_sums[thread] = sum;
    barrier();

    int row = 0;
    for (int i = 0; i < thread; i++) row += chunk_sums[i];
    for (int i = first; i < end; i++) {
        if (i % group_count == 0) starts[i / group_count] = row;
        int page_count = offsets[i];
        offsets[i] = row;
        row += page_count;
    }
    if (thread == GROUP_SIZE - 1) starts[METHOD_COUNT] = row;
    barrier();

    if (thread <= METHOD_COUNT) method_starts[thread] = starts[thread];
    if (thread < SCATTERED) {
        int page_vertices = PAGE_POINTS * (thread == SPRITE_QUADS || thread == SURFEL_QUADS ? 6 : 1);
        int page_count = starts[thread + 1] - starts[thread];
        draw_commands[thread] = DrawCommand(page_count * page_vertices, 1, starts[thread] * page_vertices, 0, 0);
    }
    if (thread == 0) {
        int page_count = starts[METHOD_COUNT] - starts[SCATTERED];
        int line_count = page_count / MAX_GROUPS_PER_DIMENSION + 1;
        scatter_group_counts = int[]((page_count + line_count - 1) / line_count, line_count, 1, 0, 0);
    }
}
