// Lists the nonzero mask words of each tile of one bin per work group, and counts the tile's splats.
#include "bin_masks.glsl"
#include "work_group.glsl"

layout(local_size_x = 32) in;

TEXELS(2D, rgba32ui) bin_jobs;  // A bin's pixel origin, and the range of its keys to blend.
TEXELS(2D, r32ui) tile_masks;
uniform int bin_count;
layout(rg32ui, binding = 0) writeonly uniform uimage2D tile_lists;
layout(rgba32ui, binding = 1) writeonly uniform uimage2D tile_jobs;

void main() {
    int bin = get_work_group_index(), tile = int(gl_LocalInvocationID.x);
    if (bin >= bin_count) return;
    ivec4 job = ivec4(fetch(bin_jobs, get_table_texel(bin)));
    int first_key = job.z & ~31, end_key = job.w;
    // Consecutive bins may share a word, so each bin's lists start 32 entries later than its masks.
    int list_start = first_key + 32 * bin + tile * (end_key - first_key + 31 >> 5), list_end = list_start;
    int splat_count = 0;
    uint unread_mask = ~0u << (job.z & 31);
    do {
        uint bits = fetch(tile_masks, get_table_texel(first_key + tile)).x;
        bits &= unread_mask & ~0u >> max(first_key + 32 - end_key, 0);
        // The next word overwrites a zero, which is faster than a branch.
        imageStore(tile_lists, get_table_texel(list_end), uvec4(bits, first_key, 0u, 0u));
        list_end += int(bits != 0u);
        splat_count += bitCount(bits);
        unread_mask = ~0u;
        first_key += 32;
    } while (first_key < end_key);
    ivec2 origin = job.xy + get_tile_offset(tile);
    imageStore(tile_jobs, get_table_texel(32 * bin + tile), uvec4(origin, list_start, splat_count));
}
