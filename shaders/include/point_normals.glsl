// Refines the normal that a point has from its patch. See viewer/content/patch_normals.py.
// A page is in Morton order, so the points at adjacent indices are near, and can vote on a plane through the point.
// That gives a normal to ground that shares its patch with a tree, and takes it from a branch in a patch of ground.
#include "points.glsl"
#include "sky.glsl"

const int PATCH_POINTS = 32, SEARCHED_PATCH_COUNT = 4;
const int VOTER_COUNT = 8, PATCH_NORMAL_VOTER_COUNT = 4;
// A voter supports a plane fully if its elevation above it has the first sine, and not at all from the second.
const vec2 VOTER_SINES = vec2(0.08, 0.2);
// A flat patch nearby is evidence for its plane, which therefore tolerates this many times the elevation.
const float PATCH_LENIENCY = 1.8;
// A farther voter is tested as if it were at this distance, because foliage would pass the test by chance.
const float MAX_VOTER_DIAMETERS = 1.5;
const vec2 REQUIRED_VOTES = vec2(2.5, 3.8);
// A point loses its patch's normal if every voter is this far from its plane.
const vec2 OUTLIER_DIAMETERS = vec2(0.4, 0.6);

// Returns a normal in view space for the point at `index` and `position`, and in w a confidence from 0 to 1.
// `appearance` is the result of load_point_appearance(). Without `is_required`, no voter is loaded.
vec4 refine_point_normal(Page page, int index, vec3 position, uvec2 appearance, bool is_required) {
    bool has_normal = appearance.y != 0u, is_from_file = (appearance.x & HAS_NORMAL) != 0u;
    // Without a normal, the candidates are the level plane and that of the nearest patch that has one.
    uint packed_normal = appearance.y;
    int side = (index & PATCH_POINTS / 2) != 0 ? PATCH_POINTS : -PATCH_POINTS;
    for (int i = 0; i < SEARCHED_PATCH_COUNT && packed_normal == 0u && is_required; i++) {
        int other_index = index + ((i & 1) == 0 ? side : -side) * (i / 2 + 1);
        packed_normal = load_point_appearance(page, clamp(other_index, 0, page.count - 1)).y;
    }
    vec3 normal = packed_normal != 0u ? view_axes * unpack_normal(packed_normal) : up;

    int voter_count = is_from_file || !is_required ? 0 : has_normal ? PATCH_NORMAL_VOTER_COUNT : VOTER_COUNT;
    int first = max(min(index - voter_count / 2, page.count - 1 - voter_count), 0);
    vec2 votes = vec2(0.0), leniencies = vec2(packed_normal != 0u ? PATCH_LENIENCY : 1.0, 1.0);
    float min_height = page.point_diameter;
    for (int i = first; i < min(first + voter_count, page.count - 1); i++) {
        vec3 offset = load_view_position(page, i + int(i >= index)) - position;
        vec2 heights = abs(vec2(dot(offset, normal), dot(offset, up)));
        float voter_distance = min(length(offset), MAX_VOTER_DIAMETERS * page.point_diameter);
        if (voter_distance > 0.0)
            votes += 1.0 - smoothstep(VOTER_SINES.x, VOTER_SINES.y, heights / (leniencies * voter_distance));
        min_height = min(min_height, heights.x);
    }
    if (is_from_file) return vec4(normal, 1.0);
    min_height /= page.point_diameter;
    if (has_normal) return vec4(normal, 1.0 - smoothstep(OUTLIER_DIAMETERS.x, OUTLIER_DIAMETERS.y, min_height));
    return vec4(votes.x > votes.y ? normal : up, smoothstep(REQUIRED_VOTES.x, REQUIRED_VOTES.y, max(votes.x, votes.y)));
}
