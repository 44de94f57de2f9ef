// Writes the masks of all strips for one line of sorted splats per work group. See viewer/render/splat_strips.py.
#include "ellipse.glsl"
#include "prefix_sum.glsl"
#include "sort_result.glsl"
#include "work_group.glsl"

uniform usampler2D splat_keys;
uniform int line_count;
uniform ivec2 bin_counts;
layout(rgba32ui, binding = 0) writeonly uniform uimage2D strip_masks;

const int RANKS_PER_TEXEL = 128, TEXELS_PER_LINE = LINE_LENGTH / RANKS_PER_TEXEL;
const uint EMPTY_RECTANGLE = 0xFFFFu;

// The padding puts the rectangles that neighboring threads read in different memory banks.
shared uint rectangles[TEXELS_PER_LINE][RANKS_PER_TEXEL + 1];

void main() {
    int line = get_work_group_index(), thread = int(gl_LocalInvocationID.x);
    if (line >= line_count) return;
    for (int column = thread; column < LINE_LENGTH; column += GROUP_SIZE) {
        uint rectangle = EMPTY_RECTANGLE;
        if (uint(line * LINE_LENGTH + column) < visible_count) {
            rectangle = texelFetch(splat_keys, get_table_texel(int(fetch(sorted_ids, ivec2(column, line)).x)), 0).x;
        }
        rectangles[column / RANKS_PER_TEXEL][column % RANKS_PER_TEXEL] = rectangle;
    }
    synchronize_group();

    int texel = thread % TEXELS_PER_LINE, strip_count = bin_counts.x + bin_counts.y;
    for (int strip = thread / TEXELS_PER_LINE; strip < strip_count; strip += GROUP_SIZE / TEXELS_PER_LINE) {
        bool is_row = strip >= bin_counts.x;
        uint position = uint(is_row ? strip - bin_counts.x : strip), shift = is_row ? 8u : 0u;
        uvec4 words = uvec4(0u);
        for (int bit = 0; bit < 32; bit++) {
            for (int word = 0; word < 4; word++) {
                uint bounds = rectangles[texel][32 * word + bit] >> shift;
                words[word] |= uint((bounds & 255u) <= position && position <= (bounds >> 16 & 255u)) << bit;
            }
        }
        imageStore(strip_masks, get_table_texel((strip * line_count + line) * TEXELS_PER_LINE + texel), words);
    }
}
