// Writes each page that point_list_classify.comp kept to its row of the tables of draw_list.glsl and color_mapping.glsl.
#include "point_candidates.glsl"
#include "texture_table.glsl"

layout(local_size_x = 256) in;

layout(rgba32ui, binding = 0) writeonly uniform uimage2D row_image;
#ifdef LAYER_TRANSFORMS
layout(rgba32f, binding = 1) writeonly uniform image2D transform_image;
#endif
#ifdef COLOR_MAPPING
layout(rg32f, binding = 2) writeonly uniform image2D coefficient_image;
uniform dvec2 value_to_palette;  // The start of the range, and the palette entries for each unit.
#endif

void main() {
    int group = get_work_group_index(), index = group * GROUP_SIZE + int(gl_LocalInvocationID.x);
    int key = index < candidate_count ? keys[index] : CULLED;
    if (key == CULLED) return;
    int tile_index = int(uint(key) >> 12), row = offsets[(key & 15) * get_group_count() + group] + (key >> 4 & 255);
    Candidate candidate = load_candidate(index, tile_index);
    PageRecord page = candidate.page;
    TileRecord tile = candidate.tile;
    imageStore(row_image, get_table_texel(2 * row), floatBitsToUint(vec4(candidate.center, page.step)));
    imageStore(row_image, get_table_texel(2 * row + 1),
               uvec4(page.slot_and_count, floatBitsToUint(candidate.point_diameter), tile.stencil_id_and_receives,
                     tile.stencil_end));
#ifdef LAYER_TRANSFORMS
    for (int i = 0; i < 3; i++)
        imageStore(transform_image, get_table_texel(3 * row + i), vec4(placements[tile_index].rows[i]));
#endif
#ifdef COLOR_MAPPING
    dvec2 coefficients = dvec2(page.value_low - value_to_palette.x, page.value_step) * value_to_palette.y;
    coefficients = tile.palette_index < 0.0 ? clamp(coefficients, -1e30lf, 1e30lf) : dvec2(tile.palette_index, 0.0);
    imageStore(coefficient_image, get_table_texel(row), vec4(coefficients, 0.0, 0.0));
#endif
}
