// Copies the G-buffer, and closes the pinholes that irregular spacing leaves between points. A pixel is in a pinhole
// if nearer points surround it within about a point diameter. A silhouette or a slit is open in several directions,
// and stays as it is. The tests are loops because llvmpipe executes both sides of a branch, but exits a loop early.
#include "gbuffer.glsl"
#include "view.glsl"

uniform float max_radius_px;
#ifdef MEASURES_SURFELS
uniform usampler2D max_surfel_diameter;  // See point_list_classify.comp.
#endif

layout(location = 0) out uvec4 surface_out;

const int DIRECTION_COUNT = 8, MAX_OPEN_DIRECTIONS = 1;
// The distances from the pixel at which a direction is tested, in radii.
const float INNER_RADII = 1.2, OUTER_RADII = 2.6;
// The minimum depth of a pinhole, in radii.
const float MIN_DEPTH_RADII = 3.0;
// The maximum depth difference between the points around a pinhole, in radii.
const float RIM_DEPTH_RADII = 10.0;
// The gaps in a rough surface, such as foliage, are mostly real, so only smaller ones are closed.
const float ROUGH_SCALE = 0.25;
const float MIN_RADIUS_PX = 1.3;
// Each step of the search for the rim turns by 135 degrees, and is 1.8 times as long as the last.
const mat2 SEARCH_STEP = 1.273 * mat2(-1.0, 1.0, -1.0, -1.0);

// Returns whether `surface` is a point that is clearly in front of `depth`.
bool is_point_in_front(Surface surface, float depth) {
    float margin = MIN_DEPTH_RADII * max(surface.radius, MIN_RADIUS_PX) / get_pixels_per_unit(surface.depth);
    return surface.depth > 0.0 && surface.depth + margin < depth && (surface.color & FLAG_MESH) == 0u;
}

// Returns the pixel at `offset`. Beyond the image it mirrors the offset, so that the border closes no more or less.
ivec2 get_neighbor(vec2 offset) {
    vec2 pixel = gl_FragCoord.xy + offset;
    pixel -= 2.0 * offset * vec2(notEqual(pixel, clamp(pixel, vec2(0.0), view_size)));
    return ivec2(clamp(pixel, vec2(0.5), view_size - 0.5));
}

// Returns whether the pixel at `offset` is in front of `depth`, and belongs to the surface of `rim`.
bool is_on_rim(vec2 offset, Surface rim, float depth) {
    Surface surface = load_surface(get_neighbor(offset));
    float tolerance = RIM_DEPTH_RADII * max(rim.radius, MIN_RADIUS_PX) / get_pixels_per_unit(rim.depth);
    return is_point_in_front(surface, depth) && abs(surface.depth - rim.depth) < tolerance;
}

// Returns the matrix that maps the unit circle to the outline of a point like `rim`, in pixels.
mat2 get_rim_shape(Surface rim) {
    vec3 normal = view_axes * unpack_normal(rim.normal);
    vec2 axis = normalize(normal.xy + vec2(0.0, 1e-6));
    float cosine = abs(dot(normal, get_view_direction(unproject_pixel(gl_FragCoord.xy, 1.0))));
    vec2 radii = max(rim.radius * (rim.normal != 0u ? vec2(1.0, cosine) : vec2(ROUGH_SCALE)), MIN_RADIUS_PX);
    return mat2(radii.x * vec2(axis.y, -axis.x), radii.y * axis);
}

// Returns the depth at this pixel of the tangent plane of `rim`, which is at `rim_pixel`.
float extrapolate_depth(Surface rim, vec2 rim_pixel) {
    vec3 position = unproject_pixel(gl_FragCoord.xy, rim.depth), normal = view_axes * unpack_normal(rim.normal);
    vec3 offset = unproject_pixel(rim_pixel, rim.depth) - position;
    float incidence = PERSPECTIVE != 0 ? dot(normal, position) / position.z : normal.z;
    float depth = rim.depth + dot(normal, offset) * incidence / max(incidence * incidence, 0.01);
    return max(depth, 0.5 * rim.depth);
}

void main() {
    uvec4 words = fetch(gbuffer, ivec2(gl_FragCoord.xy));
    float depth = load_opaque_depth(ivec2(gl_FragCoord.xy));
    // The radius of the surrounding points is unknown, so the search for one of them covers every scale.
    // It keeps the nearest surface, because the pinhole may show a hole in another one.
    float rim_depth = depth;
    ivec2 rim_pixel = ivec2(-1);
    float radius_px = max_radius_px;
#ifdef MEASURES_SURFELS
    radius_px = min(radius_px, 0.5 * uintBitsToFloat(texelFetch(max_surfel_diameter, ivec2(0), 0).x));
#endif
    float max_distance = radius_px > 0.0 ? OUTER_RADII * max(radius_px, MIN_RADIUS_PX) : 0.0;
    for (vec2 offset = vec2(2.0, 0.0); length(offset) <= max_distance; offset = SEARCH_STEP * offset) {
        ivec2 pixel = get_neighbor(offset);
        Surface surface = load_surface(pixel);
        bool is_in_reach = length(offset) <= OUTER_RADII * max(surface.radius, MIN_RADIUS_PX);
        if (is_in_reach && is_point_in_front(surface, rim_depth)) {
            rim_pixel = pixel;
            rim_depth = surface.depth;
        }
    }

    Surface rim = load_surface(max(rim_pixel, 0));
    int open_count = rim_pixel.x >= 0 ? 0 : DIRECTION_COUNT;
    mat2 shape = get_rim_shape(rim);
    vec2 direction = vec2(1.0, 0.0);
    for (int i = 0; i < DIRECTION_COUNT && open_count <= MAX_OPEN_DIRECTIONS; i++) {
        bool is_inner_covered = is_on_rim(INNER_RADII * (shape * direction), rim, depth);
        bool is_outer_covered = is_on_rim(OUTER_RADII * (shape * direction), rim, depth);
        open_count += int(!is_inner_covered && !is_outer_covered);
        // Turning by 135 degrees finds the open side of a silhouette in a few steps.
        direction = sqrt(0.5) * vec2(-direction.x - direction.y, direction.x - direction.y);
    }
    rim.depth = extrapolate_depth(rim, vec2(rim_pixel) + 0.5);
    surface_out = open_count <= MAX_OPEN_DIRECTIONS ? pack_surface(rim) : words;
}
