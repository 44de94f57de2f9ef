// Projects one page of splats per work group.
#include "splat_projection.glsl"
#include "work_group.glsl"

layout(local_size_x = THREAD_COUNT) in;

uniform int line_count;
#ifdef PACKED_ELLIPSES
layout(r32f, binding = 0) writeonly uniform image2D centers_out;
#else
layout(rgba32f, binding = 0) writeonly uniform image2D centers_out;
#endif
layout(rgba32ui, binding = 1) writeonly uniform uimage2D shapes_out;
layout(rg32ui, binding = 2) writeonly uniform uimage2D keys_out;

void main() {
    Page page = load_padded_page(get_work_group_index());
    Node node = load_node(page);
    int index = int(gl_LocalInvocationID.x);
    do {
        uvec2 bins_and_key;
        Ellipse ellipse = project_splat(page, node, index, bins_and_key);
        ivec2 texel = get_table_texel(get_work_group_index() * PAGE_SPLATS + index) + ivec2(0, first_line);
        if (texel.y < first_line + line_count) imageStore(keys_out, texel, uvec4(bins_and_key, 0u, 0u));
        if (bins_and_key.y != CULLED_KEY) {
#ifdef PACKED_ELLIPSES
            imageStore(centers_out, texel, vec4(ellipse.depth));
            imageStore(shapes_out, texel, pack_ellipse(ellipse));
#else
            imageStore(centers_out, texel, vec4(ellipse.center, ellipse.depth, ellipse.opacity));
            imageStore(shapes_out, texel, uvec4(floatBitsToUint(ellipse.shape), ellipse.payload));
#endif
        }
        index += THREAD_COUNT;
    } while (index < PAGE_SPLATS);
}
