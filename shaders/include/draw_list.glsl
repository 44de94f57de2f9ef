// Reads the pages that a pass draws from the tile cache. See viewer/render/draw_list.py.
#include "page_store.glsl"
#include "texture_table.glsl"
#include "view.glsl"

TEXELS(2D, rgba32ui) draw_list;
#ifdef LAYER_TRANSFORMS
TEXELS(2D, rgba32f) page_transforms;
#endif

struct Page {
    vec3 center;  // In view space.
    mat3 steps;   // One quantization step along each axis of layer space, in view space.
    int slot;
    int count;
    float point_diameter;  // In world units, or 0 if it is unknown.
    uint stencil_id;
    uint stencil_end;
    bool receives_shadows;
    int row;
};

#ifdef LAYER_TRANSFORMS
// Returns the rotation and uniform scale from layer space to world space of the page in `row`.
mat3 get_layer_transform(int row) {
    return transpose(mat3(fetch(page_transforms, get_table_texel(3 * row)).xyz,
                          fetch(page_transforms, get_table_texel(3 * row + 1)).xyz,
                          fetch(page_transforms, get_table_texel(3 * row + 2)).xyz));
}
#endif

// Returns the matrix that transforms a vector of the page in `row` from layer space to view space.
mat3 get_layer_to_view(int row) {
#ifdef LAYER_TRANSFORMS
    EXACT mat3 layer_to_view = view_axes * get_layer_transform(row);
    return layer_to_view;
#else
    return view_axes;
#endif
}

Page load_page(int row) {
    ivec2 texel = get_table_texel(2 * row);
    vec4 center_and_step = uintBitsToFloat(fetch(draw_list, texel));
    uvec4 words = fetch(draw_list, texel + ivec2(1, 0));
    EXACT mat3 steps = get_layer_to_view(row) * center_and_step.w;
    return Page(center_and_step.xyz, steps, int(words.x >> 10), int(words.x & 1023u), uintBitsToFloat(words.y),
                words.z >> 1, words.w, (words.z & 1u) != 0u, row);
}

uvec2 load_page_texel(Page page, int index) {
    return load_slot_texel(page.slot, index);
}

// A stored position is three 21-bit step counts along the axes of layer space.
vec3 load_view_position(Page page, int index) {
    uvec2 words = load_page_texel(page, index);
    ivec3 steps = ivec3(uvec3(words.x, words.x >> 21 | words.y << 11, words.y >> 10) & 0x1FFFFFu);
    EXACT vec3 position = page.center + page.steps * vec3(steps - 0x100000);
    return position;
}
