// Blends the splats of one bin per work group, front to back, until the bin is saturated. It finds them as the bits
// that are set in the masks of both its column and its row, and loads them into shared memory in batches.
// A thread has one column of pixels of one tile. See viewer/render/splat_strips.py.
#include "bin_masks.glsl"
#include "color_pixels.glsl"
#include "prefix_sum.glsl"
#include "sort_result.glsl"
#include "work_group.glsl"

uniform usampler2D strip_masks;
uniform int line_count;
uniform ivec2 bin_counts;

// A block is the ranks that one thread searches at a time.
const int RANKS_PER_TEXEL = 128, TEXELS_PER_BLOCK = 4, RANKS_PER_BLOCK = RANKS_PER_TEXEL * TEXELS_PER_BLOCK;
const int WORDS_PER_BATCH = GROUP_SIZE / 32;

shared uint block_offsets[GROUP_SIZE];  // The number of the bin's splats in the blocks of earlier threads.
shared Ellipse batch_ellipses[GROUP_SIZE];
shared uint batch_masks[GROUP_SIZE];    // A bit for each tile.
shared uint tile_words[GROUP_SIZE];     // For each tile, a bit for each splat of the batch.
shared int last_unsaturated_batch;

ivec2 bin;
Pixel pixels[TILE_SIZE.y];
Ellipse last_ellipse;

// Returns a bit for each of 128 consecutive ranks, which is set if that splat's rectangle contains the bin.
uvec4 load_bin_mask(int texel) {
    int strip_length = line_count * (LINE_LENGTH / RANKS_PER_TEXEL);
    if (texel >= strip_length) return uvec4(0u);
    return texelFetch(strip_masks, get_table_texel(bin.x * strip_length + texel), 0)
        & texelFetch(strip_masks, get_table_texel((bin_counts.x + bin.y) * strip_length + texel), 0);
}

uint count_block_splats(int block) {
    ivec4 counts = ivec4(0);
    for (int i = 0; i < TEXELS_PER_BLOCK; i++) counts += bitCount(load_bin_mask(block * TEXELS_PER_BLOCK + i));
    return uint(counts.x + counts.y + counts.z + counts.w);
}

// Returns the index of the set bit of `word` that has `ordinal` set bits below it.
int select_bit(uint word, int ordinal) {
    int index = 0;
    for (int level = 4; level >= 0; level--) {
        int candidate = index + (1 << level);
        index = bitCount(word & (1u << candidate) - 1u) <= ordinal ? candidate : index;
    }
    return index;
}

// Returns the rank of the bin's splat number `ordinal`, counted from `first_block`.
int find_rank(int first_block, uint ordinal) {
    int block = 0;
    for (int level = 7; level >= 0; level--) block += block_offsets[block + (1 << level)] <= ordinal ? 1 << level : 0;
    int remaining = int(ordinal - block_offsets[block]), word_index = 0, word_ordinal = 0;
    uint word = 0u;
    for (int i = 0; i < TEXELS_PER_BLOCK; i++) {
        uvec4 words = load_bin_mask((first_block + block) * TEXELS_PER_BLOCK + i);
        for (int j = 0; j < 4; j++) {
            if (remaining >= 0) {
                word = words[j];
                word_index = 4 * i + j;
                word_ordinal = remaining;
            }
            remaining -= bitCount(words[j]);
        }
    }
    return (first_block + block) * RANKS_PER_BLOCK + 32 * word_index + select_bit(word, word_ordinal);
}

// Loads the splats from number `first_ordinal`, and sorts them into the tiles. All threads must call it.
void load_batch(int first_block, uint first_ordinal, uint splat_count) {
    int thread = int(gl_LocalInvocationID.x);
    uint ordinal = first_ordinal + uint(thread), mask = 0u, word = 0u;
    if (ordinal < splat_count) {
        Ellipse ellipse = load_sorted_ellipse(find_rank(first_block, ordinal));
        batch_ellipses[thread] = ellipse;
        mask = get_tile_mask(ellipse, vec2(bin * BIN_SIZE));
    }
    batch_masks[thread] = mask;
    synchronize_group();
    int tile = thread & 31;
    for (int bit = 0; bit < 32; bit++) word |= (batch_masks[thread - tile + bit] >> tile & 1u) << bit;
    tile_words[thread] = word;
    synchronize_group();
}

// Blends the splat of the lowest of `bits`, and clears that bit.
void blend_next_splat(inout uint bits, int first_index, ivec2 first_pixel) {
    Ellipse ellipse = last_ellipse = batch_ellipses[first_index + findLSB(bits)];
    bits &= bits - 1u;
    vec2 deviations = whiten_offset(ellipse.shape, vec2(first_pixel) + 0.5 - ellipse.center);
    for (int row = 0; row < TILE_SIZE.y; row++) {
        float alpha = compute_splat_alpha(ellipse.opacity, deviations + float(row) * ellipse.shape.yz);
        blend_pixel(pixels[row], first_pixel + ivec2(0, row), ellipse, alpha);
    }
}

bool is_column_saturated() {
    bool is_saturated = true;
    for (int row = 0; row < TILE_SIZE.y; row++) {
        is_saturated = is_saturated && is_pixel_saturated(pixels[row], last_ellipse);
    }
    return is_saturated;
}

void main() {
    if (get_work_group_index() >= bin_counts.x * bin_counts.y) return;
    int thread = int(gl_LocalInvocationID.x), tile = thread / TILE_SIZE.x, batch = 0;
    bin = ivec2(get_work_group_index() % bin_counts.x, get_work_group_index() / bin_counts.x);
    ivec2 first_pixel = bin * BIN_SIZE + get_tile_offset(tile) + ivec2(thread % TILE_SIZE.x, 0);
    for (int row = 0; row < TILE_SIZE.y; row++) pixels[row] = load_pixel(first_pixel + ivec2(0, row));
    if (thread == 0) last_unsaturated_batch = 0;

    bool is_saturated = false;
    for (int block = 0; !is_saturated && uint(block * RANKS_PER_BLOCK) < visible_count; block += GROUP_SIZE) {
        uint splat_count, block_offset = compute_prefix_sum(count_block_splats(block + thread), splat_count);
        block_offsets[thread] = block_offset;
        synchronize_group();
        for (uint ordinal = 0u; !is_saturated && ordinal < splat_count; ordinal += uint(GROUP_SIZE)) {
            load_batch(block, ordinal, splat_count);
            for (int word = 0; word < WORDS_PER_BATCH; word++) {
                uint bits = is_column_saturated() ? 0u : tile_words[32 * word + tile];
                // The loop is unrolled once for llvmpipe, which silently ends loops after 65,535 iterations.
                while (bits != 0u) {
                    blend_next_splat(bits, 32 * word, first_pixel);
                    if (bits != 0u) blend_next_splat(bits, 32 * word, first_pixel);
                }
            }
            batch++;
            if (!is_column_saturated()) last_unsaturated_batch = batch;
            synchronize_group();
            is_saturated = last_unsaturated_batch != batch;
        }
    }
    for (int row = 0; row < TILE_SIZE.y; row++) store_pixel(pixels[row], first_pixel + ivec2(0, row));
}
