// Step 1 of the radix sort: each work group counts the digits in one line of pairs. See radix.glsl.
#include "radix.glsl"

layout(r32ui, binding = 0) writeonly uniform uimage2D histograms;

shared uint counts[RADIX];

void main() {
    int line = get_work_group_index(), thread = int(gl_LocalInvocationID.x);
    if (line >= line_count) return;
    counts[thread] = 0u;
    synchronize_group();
    for (int column = thread; column < LINE_LENGTH; column += RADIX) {
        uvec2 pair;
        if (read_pair(line * LINE_LENGTH + column, pair)) atomicAdd(counts[get_digit(pair)], 1u);
    }
    synchronize_group();
    imageStore(histograms, get_histogram_texel(thread, line), uvec4(counts[thread]));
}
