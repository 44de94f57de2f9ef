// Rasterizes small points in one pass and without atomics, on a software renderer. Each work group owns a band of
// pixel columns, and runs on one processor thread. The result equals that of points_scatter.comp.
// See viewer/render/point_bands.py.
#include "points.glsl"

#define LANE_COUNT 8
layout(local_size_x = LANE_COUNT) in;

// A header for each band, with its columns and its range of entries. An entry is a row and its decimation level.
TEXELS(2D, r32ui) band_table;
uniform int first_entry;
#if IS_CASTER
layout(r32ui, binding = 0) uniform uimage2D target_image;
#else
layout(rg32ui, binding = 0) uniform uimage2D target_image;  // The second component is the ID.
#endif

int load_band_word(int index) {
    return int(fetch(band_table, get_table_texel(index)).x);
}

bool replaces_stored_point(ivec2 texel, uint key, uint id) {
    uvec2 stored = imageLoad(target_image, texel).xy;
    return key < stored.x || IS_CASTER == 0 && key == stored.x && id < stored.y;
}

void main() {
    int header = 4 * int(gl_WorkGroupID.x), left = load_band_word(header), right = load_band_word(header + 1);
    int entry = load_band_word(header + 2) + first_entry;
    int end = min(load_band_word(header + 3), entry + PAGES_PER_DISPATCH);
    // A conditional store is slower than storing the losing points to the unread line above the image.
    ivec2 unused_texel = ivec2(left, int(view_size.y) + 2);
    for (; entry < end; entry++) {
        int word = load_band_word(entry), row = word >> 3, stride = 1 << (word & 7);
        Page page = load_page(row);
        // Each lane takes a contiguous part of the page, so that the lanes seldom hit the same pixel.
        int remaining_count = (page.count + LANE_COUNT * stride - 1) >> ((word & 7) + 3);
        int index = int(gl_LocalInvocationID.x) * remaining_count * stride;
        do {
            ivec2 texel;
            uint key, id = uint(row * PAGE_POINTS + index);
            bool is_in_target = scatter_point(project_point(page, index), texel, key);
            bool wins = replaces_stored_point(texel, key, id);
            wins = wins && is_in_target && texel.x >= left && texel.x < right;
            // Of several lanes that store to one pixel, any may be the last. The better ones store again.
            do {
                imageStore(target_image, wins ? texel : unused_texel, uvec4(key, id, 0u, 0u));
                bool still_wins = replaces_stored_point(texel, key, id);
                wins = wins && still_wins;
            } while (wins);
            index += stride;
        } while (--remaining_count > 0);
    }
}
