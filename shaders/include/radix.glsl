// Sorts splats by distance with a stable radix sort, least significant byte first, as in Satish, Harris and Garland
// (Designing efficient sorting algorithms for manycore GPUs, 2009). A byte takes three dispatches: count, scan and
// scatter. Work groups never wait for each other, and threads synchronize only at barriers, so any GPU can run it.
#include "ellipse.glsl"
#include "prefix_sum.glsl"
#include "sort_result.glsl"
#include "work_group.glsl"

// There are as many threads as digits, so that each thread can also own the counters of one digit.
const int RADIX = GROUP_SIZE;

uniform usampler2D pairs;  // An ID and its key. For the FIRST_BYTE, the ID is the key's index.
uniform int line_count;
uniform int digit_shift;

// Returns whether a pair exists at `index`. The first byte's pass drops culled splats, so later passes have fewer.
bool read_pair(int index, out uvec2 pair) {
    pair = texelFetch(pairs, get_table_texel(index), 0).xy;
#if FIRST_BYTE
    pair.x = uint(index);
    return pair.y != CULLED_KEY;
#else
    return uint(index) < visible_count;
#endif
}

int get_digit(uvec2 pair) {
    return int(pair.y >> digit_shift) & (RADIX - 1);
}

// Each digit has a counter for each line of pairs, and one more for its total.
ivec2 get_histogram_texel(int digit, int line) {
    return get_table_texel(digit * (line_count + 1) + line);
}
