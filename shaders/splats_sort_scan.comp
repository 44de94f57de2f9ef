// Step 2 of the radix sort: each work group replaces one digit's counts by line with their exclusive prefix sum.
// See radix.glsl.
#include "radix.glsl"

layout(r32ui, binding = 0) uniform uimage2D histograms;

void main() {
    int digit = get_work_group_index();
    uint carry = 0u;
    for (int first_line = 0; first_line <= line_count; first_line += RADIX) {
        int line = first_line + int(gl_LocalInvocationID.x);
        uint count = line < line_count ? imageLoad(histograms, get_histogram_texel(digit, line)).x : 0u, total;
        uint prefix_sum = carry + compute_prefix_sum(count, total);
        if (line <= line_count) imageStore(histograms, get_histogram_texel(digit, line), uvec4(prefix_sum));
        carry += total;
    }
}
