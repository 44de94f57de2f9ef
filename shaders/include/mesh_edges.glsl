// Finds the creases and silhouettes of meshes in the G-buffer, for lines that are one pixel wide.
#include "gbuffer.glsl"
#include "view.glsl"

// Creases fade in between 22 and 40 degrees, so the facets of a curved surface have no lines.
const float MIN_CREASE_COSINE = 0.927, FULL_CREASE_COSINE = 0.766;
const float EDGE_FACTOR = 0.7;
// This covers the quantization of a face normal.
const float PLANE_TOLERANCE = 0.03;
// Only the side of a crease that faces less in this direction, in view space, has the line.
const vec3 CREASE_SIDE = vec3(-0.37, 0.92, -0.11);

struct EdgeSample {
    vec3 position;
    vec3 normal;
    vec3 face_normal;
};

EdgeSample get_edge_sample(Surface surface, vec2 pixel) {
    vec3 position = unproject_pixel(pixel, max(surface.depth, view_near));
    vec3 normal = view_axes * unpack_normal(surface.normal);
    return EdgeSample(position, faceforward(normal, get_view_direction(position), normal),
                      view_axes * decode_octahedral(surface.to_center));
}

// Returns from 0 to 1 how much `center` is the marked side of an edge toward the pixel at `offset`.
float detect_edge(EdgeSample center, ivec2 offset) {
    ivec2 pixel = clamp(ivec2(gl_FragCoord.xy) + offset, ivec2(0), ivec2(view_size) - 1);
    Surface surface = load_surface(pixel);
    EdgeSample other = get_edge_sample(surface, vec2(pixel) + 0.5);
    bool is_mesh = (surface.color & FLAG_MESH) != 0u;
    // Two faces that meet between the pixels cannot be further from each other's planes than their angle allows.
    vec3 difference = (other.position - center.position) * get_pixels_per_unit(center.position.z);
    float face_sine = is_mesh ? length(cross(center.face_normal, other.face_normal)) : 0.0;
    float gap_px = abs(dot(center.face_normal, difference)) - length(difference) * (face_sine + PLANE_TOLERANCE);
    float silhouette = difference.z > 0.0 ? smoothstep(0.5, 2.0, gap_px) : 0.0;
    bool is_crease_side = is_mesh && dot(center.normal - other.normal, CREASE_SIDE) < 0.0;
    // Where a silhouette separates two faces, the nearer one has the line.
    bool is_separated = abs(difference.z) > 8.0;
    float crease = 1.0 - smoothstep(FULL_CREASE_COSINE, MIN_CREASE_COSINE, dot(center.normal, other.normal));
    bool is_marked = is_separated ? difference.z > 0.0 : is_crease_side;
    return surface.depth == 0.0 ? 1.0 : max(silhouette, is_marked ? crease : 0.0);
}

// Returns a factor for the color of the current pixel, which shows `surface`.
float compute_edge_factor(Surface surface) {
    EdgeSample center = get_edge_sample(surface, gl_FragCoord.xy);
    float strength = max(max(detect_edge(center, ivec2(-1, 0)), detect_edge(center, ivec2(1, 0))),
                         max(detect_edge(center, ivec2(0, -1)), detect_edge(center, ivec2(0, 1))));
    return mix(1.0, EDGE_FACTOR, strength);
}
