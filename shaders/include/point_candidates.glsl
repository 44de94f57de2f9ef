// Enumerates the pages of the selected tiles, one for each thread. See viewer/render/compute_point_list.py.
#include "point_list_commands.glsl"
#include "work_group.glsl"

const int GROUP_SIZE = 256, CULLED = -1;

// See viewer/gpu/page_records.py.
struct PageRecord {
    double x, y, z, value_low;
    float value_step, radius, spacing, step;
    uint slot_and_count;
    int child;
    uint is_ambiguous, kind;
};

struct TileRecord {
    int first_candidate, first_entry, first_child_slot;
    uint stencil_id_and_receives, stencil_end, is_fallback;
    float palette_index;
};

struct ChildSlot {
    double typical_spacing, max_sparse_spacing, is_gap;
};

// The rows of a similarity transform from layer space to world space, and its scale in each component.
struct Placement {
    dmat3x4 rows;
    dvec4 scale;
};

layout(std430, binding = 1) readonly buffer page_records { PageRecord pages[]; };
layout(std430, binding = 2) readonly buffer tile_records { TileRecord tiles[]; };
layout(std430, binding = 3) readonly buffer child_slot_records { ChildSlot child_slots[]; };
// For each candidate, its tile above 12 bits, its index among its group's pages of the same method, and that method.
layout(std430, binding = 4) buffer candidate_keys { int keys[]; };
// For each method and then each group, its number of pages, which the scan replaces with its first row.
layout(std430, binding = 5) buffer group_offsets { int offsets[]; };
#ifdef LAYER_TRANSFORMS
layout(std430, binding = 6) readonly buffer placement_records { Placement placements[]; };
#endif

uniform int candidate_count;
uniform dmat4x3 view_frame;  // The columns are the axes and the origin of the view.
uniform double diameter_to_spacing_ratio;

struct Candidate {
    PageRecord page;
    TileRecord tile;
    vec3 center;  // In view space.
    float radius;
    float point_diameter;  // In world units, or 0 if it is unknown.
    bool is_in_gap;
};

int get_group_count() {
    return (candidate_count + GROUP_SIZE - 1) / GROUP_SIZE;
}

// Doubles make the center and the diameter round to the same floats as on the CPU.
Candidate load_candidate(int index, int tile_index) {
    TileRecord tile = tiles[tile_index];
    PageRecord page = pages[tile.first_entry + index - tile.first_candidate];
    ChildSlot slot = child_slots[tile.first_child_slot + page.child];
    dvec3 center = dvec3(page.x, page.y, page.z);
    double scale = 1.0;
#ifdef LAYER_TRANSFORMS
    Placement placement = placements[tile_index];
    center = dvec4(center, 1.0) * placement.rows;
    scale = placement.scale.x;
#endif
    center = (center - view_frame[3]) * dmat3(view_frame);
    double spacing = page.spacing != 0.0 ? min(page.spacing * scale, slot.max_sparse_spacing) : slot.typical_spacing;
    float diameter = spacing < 1e300lf ? float(spacing * diameter_to_spacing_ratio) : 0.0;
    return Candidate(page, tile, vec3(center), float(page.radius * scale), diameter, slot.is_gap != 0.0);
}
