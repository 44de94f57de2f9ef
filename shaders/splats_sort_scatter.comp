// Step 3 of the radix sort: each work group moves one line of pairs to their sorted indices. It sorts them in shared
// memory first, so that neighboring threads write neighboring texels. Threads with the same digit get their rank
// from a bit mask, which keeps the sort stable and needs no subgroup vote. See radix.glsl.
#include "radix.glsl"

uniform usampler2D histograms;
layout(rg32ui, binding = 0) writeonly uniform uimage2D sorted_pairs;

const int MASK_WORDS = RADIX / 32;

// With partial_sums, these take 27 KB of the 32 KB that OpenGL 4.3 guarantees.
shared uvec2 staged_pairs[LINE_LENGTH];
shared uint thread_masks[MASK_WORDS * RADIX];  // For each digit, a bit for each thread whose current pair has it.
shared uint first_free_slots[RADIX];
shared uint output_offsets[RADIX];

uint load_histogram(int digit, int line) {
    return texelFetch(histograms, get_histogram_texel(digit, line), 0).x;
}

uint count_earlier_threads(int digit, int thread) {
    int count = 0;
    for (int word = 0; word < MASK_WORDS; word++) {
        int bits = thread - 32 * word;
        count += bitCount(thread_masks[word * RADIX + digit] & (bits >= 32 ? ~0u : (1u << max(bits, 0)) - 1u));
    }
    return uint(count);
}

void main() {
    int line = get_work_group_index(), thread = int(gl_LocalInvocationID.x);
    if (line >= line_count) return;
    uint earlier_count = load_histogram(thread, line), total_count, line_pair_count;
    uint output_index = compute_prefix_sum(load_histogram(thread, line_count), total_count) + earlier_count;
    uint free_slot = compute_prefix_sum(load_histogram(thread, line + 1) - earlier_count, line_pair_count);
    output_offsets[thread] = output_index - free_slot;

    for (int first_column = 0; first_column < LINE_LENGTH; first_column += RADIX) {
        first_free_slots[thread] = free_slot;
        for (int word = 0; word < MASK_WORDS; word++) thread_masks[word * RADIX + thread] = 0u;
        synchronize_group();
        uvec2 pair;
        bool has_pair = read_pair(line * LINE_LENGTH + first_column + thread, pair);
        int digit = get_digit(pair);
        if (has_pair) atomicOr(thread_masks[(thread >> 5) * RADIX + digit], 1u << (thread & 31));
        synchronize_group();
        if (has_pair) staged_pairs[first_free_slots[digit] + count_earlier_threads(digit, thread)] = pair;
        free_slot += count_earlier_threads(thread, RADIX);
        synchronize_group();
    }

    for (uint slot = uint(thread); slot < line_pair_count; slot += uint(RADIX)) {
        uvec2 pair = staged_pairs[slot];
        imageStore(sorted_pairs, get_table_texel(int(slot + output_offsets[get_digit(pair)])), uvec4(pair, 0u, 0u));
    }
#if FIRST_BYTE
    if (line == 0 && thread == 0) {
        visible_count = total_count;
        vertex_count = 6u * total_count;
    }
#endif
}
