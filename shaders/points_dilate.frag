// Dilates scattered points to their squares. Each pixel takes the nearest point that covers it, or else fills a
// one-pixel hole between two opposite neighbors. For the camera, a neighbor must be nearer than the pixel's own point
// by a margin, so that dilation hides what is visible through a surface without blurring the surface.
#include "gbuffer_output.glsl"
#include "points.glsl"

#if KEYS_HAVE_IDS
TEXELS(2D, rg32ui) keys_and_ids;
#define load_key(texel) fetch(keys_and_ids, texel).x
#define load_key_and_id(texel) fetch(keys_and_ids, texel).xy
#else
TEXELS(2D, r32ui) keys;
TEXELS(2D, r32ui) ids;
#define load_key(texel) fetch(keys, texel).x
#define load_key_and_id(texel) uvec2(fetch(keys, texel).x, fetch(ids, texel).x)
#endif
uniform bool fills_holes;

const float NEIGHBOR_MARGIN_PX = 5.0;
const float DEPTH_CODES_PER_LOG = 756388.0;
const int NO_DEPTH = 0xFFFFFF;

ivec2 texel;
int depth_penalty;
// A depth plus its penalty, above four bits that identify its pixel in the 3x3 neighborhood.
int best_rank = 0x7FFFFFFF;

void test_candidate(int depth, ivec2 offset, int penalty_count) {
    int rank = (depth + penalty_count * depth_penalty) << 4 | (offset.y + 1) << 2 | (offset.x + 1);
    best_rank = min(best_rank, depth == NO_DEPTH ? 0x7FFFFFFF : rank);
}

void test_neighbor_pair(ivec2 offset, uint first_coverage, uint second_coverage, int penalty_count) {
    uint first_key = load_key(texel + offset), second_key = load_key(texel - offset);
    ivec2 depths = ivec2(first_key >> 8, second_key >> 8);
    int fill_depth = fills_holes ? max(depths.x, depths.y) : NO_DEPTH;
    fill_depth = min(fill_depth + depth_penalty, NO_DEPTH);
    test_candidate((first_key & first_coverage) == first_coverage ? depths.x : fill_depth, offset, penalty_count);
    test_candidate((second_key & second_coverage) == second_coverage ? depths.y : fill_depth, -offset, penalty_count);
}

void main() {
    texel = ivec2(gl_FragCoord.xy - viewport_origin) + 1;
#if IS_CASTER
    depth_penalty = 0;
#elif !PERSPECTIVE
    depth_penalty = int(min(NEIGHBOR_MARGIN_PX / view_scale / (view_far - view_near) / 2.0, 0.1) * float(NO_DEPTH));
#else
    depth_penalty = int(NEIGHBOR_MARGIN_PX * DEPTH_CODES_PER_LOG / max(view_scale, 1.0) / 2.0);
#endif
    test_candidate(int(load_key(texel) >> 8), ivec2(0), 0);
    test_neighbor_pair(ivec2(1, 0), COVERS_LEFT, COVERS_RIGHT, 2);
    test_neighbor_pair(ivec2(0, 1), COVERS_BELOW, COVERS_ABOVE, 2);
    test_neighbor_pair(ivec2(1, 1), COVERS_LEFT | COVERS_BELOW, COVERS_RIGHT | COVERS_ABOVE, 3);
    test_neighbor_pair(ivec2(-1, 1), COVERS_RIGHT | COVERS_BELOW, COVERS_LEFT | COVERS_ABOVE, 3);
    // Failing the depth test is faster on llvmpipe than a discard.
    bool is_empty = best_rank == 0x7FFFFFFF;
    ivec2 offset = is_empty ? ivec2(0) : ivec2(best_rank & 3, best_rank >> 2 & 3) - 1;
#if IS_CASTER
    gl_FragDepth = is_empty ? 1.0 : to_window_depth(uint(best_rank >> 4));
#else
    uvec2 key_and_id = load_key_and_id(texel + offset);
    uint code = key_and_id.x >> 8, id = key_and_id.y;
    // A key has no ID only if the driver rounded the two passes differently. No page may be fetched for it.
    is_empty = is_empty || id == EMPTY_PIXEL;
    id = is_empty ? 0u : id;
    float depth = decode_depth(code);
    Page page = load_page(int(id >> 9));
    uvec2 appearance = load_point_appearance(page, int(id & 511u));
    float radius = max(0.5 * get_diameter_px(page, depth), 1.0);
    write_surface(Surface(appearance.x, appearance.y, radius, get_caster_radius_px(page, depth),
                          vec2(offset) / radius, page.stencil_id, page.receives_shadows, depth), page.stencil_end);
#ifndef IS_UNLIT
    surface_out = is_empty ? uvec4(0u) : surface_out;
#endif
    gl_FragDepth = is_empty ? 1.0 : to_window_depth(code);
#endif
}
