// Emits the screen bounds of surfels as GL_POINTS or as QUADS, for points_surfel.frag or, with BLENDS, for
// points_blend.frag.
#include "point_normals.glsl"
#include "random.glsl"
#include "surfels.glsl"

flat out vec4 center_and_radius;
flat out vec4 normal_and_thickness;
flat out uvec4 appearance_and_stencil;
flat out vec2 radii_px;  // As drawn, and in a shadow map.
#if !BLENDS
flat out vec2 roughness_and_seed;
#endif

// A surfel becomes round at the size of a scattered point, and never gets too thin to cover pixels.
const float SCATTERED_RADIUS_PX = 1.75, MIN_THICKNESS_PX = 0.7, MIN_THICKNESS = 0.03;
// The most by which the outline of a rough surfel exceeds its radius.
const float ROUGH_MARGIN_RADII = 0.4;

void main() {
#if QUADS
    int id = gl_VertexID / 6;
#else
    int id = gl_VertexID;
#endif
    int index = id % PAGE_POINTS;
    Page page = load_page(first_row + id / PAGE_POINTS);
    vec3 center = load_view_position(page, index);
    uvec2 appearance = load_point_appearance(page, index);
    bool is_visible = index < page.count && center.z > view_near && passes_filter(page, index, center);
    float pixels_per_unit = get_pixels_per_unit(center.z), radius_px = get_caster_radius_px(page, center.z);
    is_visible = is_visible && (BLENDS == 0 || radius_px > min_blended_radius_px);

    vec4 normal = refine_point_normal(page, index, center, appearance, is_visible);
    appearance.y = normal.w > 0.5 ? pack_normal(normal.xyz * view_axes) : 0u;
    // Normals have no sign. To blend, they take the side that faces the camera, or the upper one if seen edge-on.
    normal.xyz *= dot(normal.xyz, 0.3 * up - get_view_direction(center)) < 0.0 ? -1.0 : 1.0;

    float smallness = min(SCATTERED_RADIUS_PX / radius_px, 1.0);
    float thickness = max(max(smallness * smallness, min(MIN_THICKNESS_PX / radius_px, 1.0)), MIN_THICKNESS);
    // A flat quad is not limited in size, because it occludes nothing but what is behind its surface.
    float drawn_radius_px = max(mix(min(radius_px, 0.5 * max_diameter_px), radius_px, normal.w * float(QUADS)), 0.5);
    radii_px = vec2(drawn_radius_px, radius_px);
#if BLENDS
    float extent_radii = SUPPORT_RADII;
#else
    roughness_and_seed = vec2(1.0 - max(normal.w, smallness), hash_to_float(load_page_texel(page, index).x));
    float extent_radii = 1.0 + ROUGH_MARGIN_RADII * roughness_and_seed.x;
#endif
    Surfel surfel = Surfel(center, drawn_radius_px / pixels_per_unit, normal.xyz, mix(1.0, thickness, normal.w));
    center_and_radius = vec4(surfel.center, surfel.radius);
    normal_and_thickness = vec4(surfel.normal, surfel.thickness);
    appearance_and_stencil = uvec4(appearance, page.stencil_id << 1 | uint(page.receives_shadows), page.stencil_end);

    float near_depth = center.z - extent_radii * surfel.radius * get_depth_extent(surfel);
    vec4 bounds = compute_surfel_bounds(surfel, extent_radii * surfel.radius);
    bounds = PERSPECTIVE != 0 && near_depth < 0.02 * center.z ? vec4(0.0) : bounds;
    bounds = clamp(bounds, vec4(0.0), view_size.xyxy);
    vec2 size = bounds.zw - bounds.xy;
#if QUADS
    int corner = gl_VertexID % 6;
    vec2 pixel = mix(bounds.xy, bounds.zw, vec2(50 >> corner & 1, 44 >> corner & 1));
#else
    vec2 pixel = bounds.xy + 0.5 * size;
    gl_PointSize = max(size.x, size.y) + 0.5;
#endif
    // This depth lets the early depth test reject the hidden surfels of the blending pass.
    float test_depth = to_window_depth(encode_depth(max(near_depth - 2.0 * surfel.radius, 1.001 * view_near)));
    is_visible = is_visible && min(size.x, size.y) > 0.0;
    gl_Position = vec4(is_visible ? vec3(pixel / view_size, test_depth) * 2.0 - 1.0 : vec3(2.0), 1.0);
}
