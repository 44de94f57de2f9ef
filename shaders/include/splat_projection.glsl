// Projects a splat to an ellipse, with the local affine approximation of Zwicker et al. (EWA splatting) and the
// conventions of Kerbl et al. (3D Gaussian splatting), which captures are trained against.
#include "analysis_overlay.glsl"
#include "clip_box.glsl"
#include "color_mapping.glsl"
#include "color_space.glsl"
#include "ellipse.glsl"
#include "ground_plane.glsl"
#include "random.glsl"
#include "receiver_grid.glsl"
#include "shadows.glsl"
#include "splat_casters.glsl"
#include "splat_linearization.glsl"

uniform int first_line;
uniform int row_count;
uniform float splat_scale;

const float FILTER_VARIANCE_PX2 = 0.3;
const float MIN_CASTER_OPACITY = 0.125;

// The rows after the draw list's end pad the table's last line, and have no splats.
Page load_padded_page(int row) {
    Page page = load_page(min(row, row_count - 1));
    page.count = row < row_count ? page.count : 0;
    return page;
}

// `bins_and_key` receives the bins that the ellipse overlaps, as four bytes, and its sort key or CULLED_KEY.
Ellipse project_splat(Page page, Node node, int index, out uvec2 bins_and_key) {
    Splat splat = load_splat(page, node, index, splat_scale);

    mat3 rows = transpose(splat.axes);
    float opacity = splat.opacity;
#if PERSPECTIVE && !IS_CASTER
    Linearization linearization = linearize_projection(splat);
    float depth = linearization.depth, scale = linearization.scale;
    vec2 view_slope = linearization.slope;
    vec2 center = view_slope * view_scale + (splat.position.xy - view_slope * splat.position.z) * scale
        + 0.5 * view_size;
    opacity *= linearization.weight;
#else
    float depth = splat.position.z, scale = get_pixels_per_unit(depth);
    vec2 center = splat.position.xy * scale + 0.5 * view_size;
    // The slope is exact at a splat's far end. Otherwise the splats beside the observer would cover its view.
    vec2 view_slope = PERSPECTIVE != 0 ? splat.position.xy / (depth + 3.0 * length(rows[2])) : vec2(0.0);
#endif
    bool is_in_front = depth > view_near;
    vec3 x_components = scale * (rows[0] - view_slope.x * rows[2]);
    vec3 y_components = scale * (rows[1] - view_slope.y * rows[2]);
    vec2 variances = vec2(dot(x_components, x_components), dot(y_components, y_components)) + FILTER_VARIANCE_PX2;
    // The cross product stays accurate for very thin splats, unlike xx * yy - xy * xy.
    vec3 area = cross(x_components, y_components);
    float unfiltered_determinant = dot(area, area);
    float determinant = unfiltered_determinant
        + FILTER_VARIANCE_PX2 * (variances.x + variances.y - FILTER_VARIANCE_PX2);
    vec3 shape = vec3(sqrt(variances.y / determinant), 0.0, inversesqrt(variances.y));
    shape.y = -shape.x * dot(x_components, y_components) / variances.y;
#if IS_CASTER
    bool compensates_opacity = COMPENSATES_OPACITY != 0;
#else
    bool compensates_opacity = node.is_antialiased;
#endif
#if IS_CASTER && PERSPECTIVE
    // The projection stretches a splat beside the observer into a frustum that it does not intersect.
    vec2 side = sign(splat.position.xy), half_view = 0.5 * view_size / view_scale;
    vec2 deviations = vec2(length(side.x * rows[0] - half_view.x * rows[2]),
                           length(side.y * rows[1] - half_view.y * rows[2]));
    if (any(greaterThan(abs(splat.position.xy) - half_view * depth, 3.0 * deviations))) opacity = 0.0;
#endif
    if (compensates_opacity) opacity *= sqrt(unfiltered_determinant / determinant);

#if IS_CASTER
    // Russian roulette on casters of low opacity gives the same shadow on average, from far fewer quads.
    float random_value = hash_to_float(load_page_texel(page, HEADER_TEXELS + index).x + uint(index));
    opacity = opacity > MIN_CASTER_OPACITY * random_value ? max(opacity, MIN_CASTER_OPACITY) : 0.0;
    opacity = uintBitsToFloat(floatBitsToUint(opacity) & ~SEED_BITS
                              | uint(int(random_value * 16777216.0)) & SEED_BITS);
    // A caster lies in its own plane, moved back by its thickness so that it does not shadow its own surface.
    vec2 depth_gradient = whiten_offset(shape, vec2(dot(rows[2], x_components), dot(rows[2], y_components)));
    if (BIASES_DEPTH != 0) depth += 2.0 * sqrt(max(dot(rows[2], rows[2]) - dot(depth_gradient, depth_gradient), 0.0));
    uint payload = encode_depth_gradient(depth_gradient);
    float distance_key = abs(get_min_depth_fraction(depth, payload));
#else
    vec3 color = compute_splat_color(page, node, index, splat.position);
#ifdef MAPS_ALL_CONTENT
    color = map_position_color(splat.position, load_palette_coefficients(page.row).x);
    color = node.is_linear ? to_linear(color) : color;
#endif
    float size = length(vec3(length(splat.axes[0]), length(splat.axes[1]), length(splat.axes[2])));
#if GROUND
    bool is_eye_above_ground = PERSPECTIVE != 0 ? get_height_above_ground(vec3(0.0)) > 0.0 : ground_up.z < 0.0;
    if (is_eye_above_ground && is_under_ground(splat.position, 2.0 * length(ground_up * splat.axes))) opacity = 0.0;
#endif
#if RECEIVES_SHADOWS
    Receiver receiver = Receiver(splat.position, vec3(0.0), 0.0, 0.5 * size);
    vec3 illumination = mix(ambient_color, vec3(1.0), page.receives_shadows ? compute_sunlight(receiver) : 1.0);
    color *= node.is_linear ? to_linear(illumination) : illumination;
#endif
#if defined(SIGHTLINES) || defined(SUN_HOURS)
    color = apply_analysis_overlay(node.is_linear ? to_srgb(color) : color,
                                   Receiver(splat.position, vec3(0.0), 0.0, 1.5 * size));
    color = node.is_linear ? to_linear(color) : color;
#endif
#if MIXES_COLOR_SPACES && LINEAR_BLENDING
    color = node.is_linear ? color : to_linear(color);
#elif MIXES_COLOR_SPACES
    color = node.is_linear ? to_srgb(color) : color;
#endif
    uint payload = encode_ellipse_color(color);
    float distance_key = PERSPECTIVE != 0 ? length(splat.position) : depth;
#endif

    vec2 extent = get_cutoff_radius(opacity) * sqrt(variances);
    vec2 first = max(ceil(center - extent - 0.5), 0.0), last = min(floor(center + extent - 0.5), view_size - 1.0);
    bool is_visible = index < page.count && opacity > MIN_ALPHA && is_in_front
        && all(lessThanEqual(first, last)) && determinant < 1e30
        && (IS_CASTER != 0 || all(lessThan(abs(center), vec2(MAX_CENTER_PX))));
#ifdef HAS_RECEIVER_GRID
    float min_depth = depth - get_cutoff_radius(opacity) * length(depth_gradient);
    is_visible = is_visible && may_occlude_receiver(center, extent, min_depth);
#endif
#ifdef CLIP_BOX
    is_visible = is_visible && is_in_box(splat.position, clip_box);
#endif
    uvec4 bins = uvec4(ivec4(vec4(first, last) / vec2(BIN_SIZE).xyxy));
    bins_and_key = uvec2(bins.x | bins.y << 8 | bins.z << 16 | bins.w << 24,
                         is_visible ? floatBitsToUint(distance_key) : CULLED_KEY);
    return Ellipse(center, depth, opacity, shape, payload);
}
