// Writes a key for each bin that a splat overlaps: the bin's index, above the splat's rank. Each thread writes the
// same number of keys, whatever the sizes of the splats.
#include "texture_table.glsl"
#include "work_group.glsl"

layout(local_size_x = 8) in;

TEXELS(2D, r32ui) bin_rectangles;  // By rank.
TEXELS(2D, rg32ui) key_jobs;       // The rank of the splat of a thread's first key, and the key's index in that splat.
uniform int job_count;
uniform int rank_bits;
uniform int bin_column_count;
layout(r32ui, binding = 0) writeonly uniform uimage2D keys;

ivec4 load_rectangle(int rank) {
    return ivec4(fetch(bin_rectangles, get_table_texel(rank)).xxxx >> uvec4(0, 8, 16, 24) & 255u);
}

void main() {
    int job_index = get_work_group_index() * 8 + int(gl_LocalInvocationID.x);
    if (job_index >= job_count) return;
    ivec2 job = ivec2(fetch(key_jobs, get_table_texel(job_index)).xy);
    int rank = job.x, index = job_index * KEYS_PER_THREAD, end_index = index + KEYS_PER_THREAD;
    ivec4 rectangle = load_rectangle(rank);
    int width = rectangle.z - rectangle.x + 1;
    ivec2 offset = ivec2(job.y % width, job.y / width);
    // The loops are do-while, because llvmpipe runs the body of a while loop once more after its condition fails.
    do {
        rectangle = load_rectangle(rank);
        ivec2 bin = rectangle.xy + offset;
        imageStore(keys, get_table_texel(index), uvec4(bin.y * bin_column_count + bin.x << rank_bits | rank));
        bool ends_row = bin.x == rectangle.z, ends_splat = bin == rectangle.zw;
        offset = ends_splat ? ivec2(0) : ends_row ? ivec2(0, offset.y + 1) : offset + ivec2(1, 0);
        rank += int(ends_splat);
        index++;
    } while (index < end_index);
}
