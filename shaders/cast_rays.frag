// Casts one ray per fragment through a hierarchy of points or of triangles, without a stack.
// See viewer/render/ray_caster.py for the inputs, and viewer/geo/hierarchy.py for the nodes.
// A point is a square that faces the ray, as in a depth map. The z axis is up.
#include "clip_box.glsl"
#include "texture_table.glsl"

TEXELS(2D, rgba32ui) nodes;
TEXELS(2D, rgba32f) primitives;
TEXELS(2D, rgba32f) bundles;
#if RESUMES
TEXELS(2D, rg32f) previous_results;
#endif
uniform int node_count;
uniform vec3 node_origin;
uniform vec3 node_steps;
uniform int bundle_count;
uniform int side_ray_count;
uniform float point_scale;
uniform float point_drop;  // How far the center of a square is below its point, in radii.
uniform float max_point_radius;

layout(location = 0) out vec2 result;  // The least depth, and the node to resume at.

// llvmpipe silently ends all loops after 65,535 iterations, which the fragments of a 4x4 block share.
const int MAX_STEPS = 1800;
const uint LEAF_FLAG = 0x80000000u;

vec3 origin;
mat3 axes;  // Its columns are right, up and forward.
float near, depth, texel_size, square_scale, square_drop;
vec3 inverse_direction, low_origin, high_origin;

#if FINDS_POINT_RADIUS
// The distance within which a point of `radius` is near the origin.
float compute_reach(float radius) {
    return 8.0 * texel_size + min(16.0 * radius, 3.0 * radius + 40.0 * texel_size);
}

bool intersects_node(vec3 low, vec3 high) {
    vec3 gaps = max(low - low_origin, high_origin - high) * node_steps;
    float max_radius = min((high.x - low.x) * node_steps.x / 2.8, max_point_radius);
    return max(gaps.x, max(gaps.y, gaps.z)) <= compute_reach(max_radius) && -max_radius < depth;
}

void intersect_primitive(int index) {
    vec4 point = fetch(primitives, get_table_texel(index));
    if (distance(point.xyz, origin) <= compute_reach(point.w)) depth = min(depth, -point.w);
}
#else
bool intersects_node(vec3 low, vec3 high) {
    vec3 first = (low - low_origin) * inverse_direction, second = (high - high_origin) * inverse_direction;
    vec3 entries = min(first, second), exits = max(first, second);
    return max(max(entries.x, entries.y), max(entries.z, near)) <= min(min(exits.x, exits.y), min(exits.z, depth));
}

#if HAS_TRIANGLES
vec3 load_vertex(int index) {
    return (fetch(primitives, get_table_texel(index)).xyz - origin) * axes;
}

// Adjacent triangles get opposite weights from their shared edge, so no ray passes between them.
void intersect_primitive(int index) {
    vec3 a = load_vertex(3 * index), b = load_vertex(3 * index + 1), c = load_vertex(3 * index + 2);
    EXACT vec3 weights = vec3(b.x, c.x, a.x) * vec3(c.y, a.y, b.y) - vec3(b.y, c.y, a.y) * vec3(c.x, a.x, b.x);
    float total = weights.x + weights.y + weights.z, hit_depth = dot(weights, vec3(a.z, b.z, c.z)) / total;
    bool is_hit = total != 0.0 && all(greaterThanEqual(weights * sign(total), vec3(0.0))) && hit_depth > near;
#ifdef CLIP_BOX
    is_hit = is_hit && is_in_box(origin + hit_depth * axes[2], clip_box);
#endif
    depth = is_hit ? min(depth, hit_depth) : depth;
}
#else
void intersect_primitive(int index) {
    vec4 point = fetch(primitives, get_table_texel(index));
    vec3 center = (point.xyz - origin - vec3(0.0, 0.0, square_drop * point.w)) * axes;
    bool is_hit = max(abs(center.x), abs(center.y)) <= max(square_scale * point.w, 0.5 * texel_size) && center.z > near;
    depth = is_hit ? min(depth, center.z) : depth;
}
#endif
#endif

void main() {
    // Consecutive rays are similar, so they fill blocks of 4x4 fragments, which run together.
    ivec2 texel = ivec2(gl_FragCoord.xy);
    int ray = (texel.y & ~3) * LINE_LENGTH + (texel.x & ~3) * 4 + (texel.y & 3) * 4 + (texel.x & 3);
    int bundle = ray / (side_ray_count * side_ray_count), cell = ray - bundle * side_ray_count * side_ray_count;
    ivec2 first_texel = get_table_texel(4 * min(bundle, bundle_count - 1));
    vec4 center = fetch(bundles, first_texel), right = fetch(bundles, first_texel + ivec2(1, 0));
    vec4 up = fetch(bundles, first_texel + ivec2(2, 0)), forward = fetch(bundles, first_texel + ivec2(3, 0));
    float stop_depth = forward.w;
    axes = mat3(right.xyz, up.xyz, forward.xyz);
    near = center.w;
    depth = right.w;
    texel_size = up.w;
    vec2 offset = vec2(cell % side_ray_count, cell / side_ray_count) + 0.5 - 0.5 * float(side_ray_count);
    origin = center.xyz + axes * vec3(offset * texel_size, 0.0);
    int end_node = node_count, node = bundle < bundle_count ? 0 : end_node;
#if RESUMES
    vec2 previous = fetch(previous_results, texel).xy;
    depth = min(depth, previous.x);
    node = int(previous.y);
#endif

#if !HAS_TRIANGLES && !FINDS_POINT_RADIUS
    // llvmpipe reads a uniform slowly inside a loop.
    square_scale = point_scale;
    square_drop = point_drop;
#endif
    float margin = texel_size * (HAS_TRIANGLES != 0 ? 0.1 : 0.75);
    low_origin = (origin + margin - node_origin) / node_steps;
    high_origin = (origin - margin - node_origin) / node_steps;
    inverse_direction = node_steps / mix(forward.xyz, vec3(1e-12), lessThan(abs(forward.xyz), vec3(1e-12)));
    int step_count = 0;
    while (node < end_node && step_count < MAX_STEPS) {
        uint leaf = 0u;
        // In a do-while loop, llvmpipe 22 keeps changing `leaf` for the fragments that have left the loop.
        while (leaf == 0u && node < end_node && step_count < MAX_STEPS) {
            uvec4 words = fetch(nodes, get_table_texel(node));
            bool is_hit = intersects_node(vec3(ivec3(words.xyz & 0xFFFFu)), vec3(ivec3(words.xyz >> 16)));
            bool is_leaf = words.w >= LEAF_FLAG;
            leaf = is_hit && is_leaf ? words.w : 0u;
            node = is_hit || is_leaf ? node + 1 : int(words.w);
            step_count++;
        }
        int index = int((leaf & ~LEAF_FLAG) >> 5), end = index + int(leaf & 31u);
        step_count += end - index;
        for (; index < end; index++) intersect_primitive(index);
        node = depth < stop_depth ? end_node : node;
    }
    result = vec2(depth < right.w ? depth : uintBitsToFloat(0x7F800000u), node);
}
