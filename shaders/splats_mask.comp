// Finds the tiles of its bin that the splat of each key overlaps. A thread processes 32 sorted keys, and stores their
// 32 x 32 bits transposed, with a word per tile and a bit per key.
#include "bin_masks.glsl"
#include "work_group.glsl"

layout(local_size_x = 8) in;

TEXELS(2D, r32ui) keys;
uniform int key_count;
uniform int rank_bits;
uniform int bin_column_count;
layout(r32ui, binding = 0) writeonly uniform uimage2D binned_ids;
layout(r32ui, binding = 1) writeonly uniform uimage2D tile_masks;

vec2 get_bin_origin(uint key) {
    float bin = float(int(key >> rank_bits)), row = floor((bin + 0.5) / float(bin_column_count));
    return vec2(bin - row * float(bin_column_count), row) * vec2(BIN_SIZE);
}

// Stores the IDs of four keys from `index`, and returns their masks interleaved: nibble n of component c has the four
// bits of tile 4 n + c. The loads are grouped, so that their cache misses overlap.
uvec4 process_four_keys(int index) {
    uvec4 four_keys, ids, nibbles = uvec4(0u);
    Ellipse ellipses[4];
    for (int i = 0; i < 4; i++) four_keys[i] = fetch(keys, get_table_texel(min(index + i, key_count - 1))).x;
    ivec4 ranks = ivec4(four_keys & (1u << rank_bits) - 1u);
    for (int i = 0; i < 4; i++) ids[i] = fetch(sorted_ids, get_table_texel(ranks[i])).x;
    for (int i = 0; i < 4; i++) ellipses[i] = load_ellipse(int(ids[i]));
    for (int i = 0; i < 4; i++) imageStore(binned_ids, get_table_texel(index + i), uvec4(ids[i]));
    for (int i = 0; i < 4; i++) {
        uint mask = get_tile_mask(ellipses[i], get_bin_origin(four_keys[i]));
        nibbles |= (uvec4(mask) >> uvec4(0, 1, 2, 3) & 0x11111111u) << i;
    }
    return nibbles;
}

void main() {
    int first_key = (get_work_group_index() * 8 + int(gl_LocalInvocationID.x)) * 32, index = first_key;
    if (first_key >= key_count) return;
    uint words[32];
    for (int tile = 0; tile < 32; tile++) words[tile] = 0u;
    do {
        uvec4 nibbles = process_four_keys(index);
        for (int tile = 0; tile < 32; tile++) words[tile] = words[tile] >> 4 | nibbles[tile & 3] >> (tile & 28) << 28;
        index += 4;
    } while (index < first_key + 32);
    for (int tile = 0; tile < 32; tile++) imageStore(tile_masks, get_table_texel(first_key + tile), uvec4(words[tile]));
}
