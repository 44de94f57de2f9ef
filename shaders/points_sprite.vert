// Emits large points as GL_POINTS or, above the driver's maximum point size, as QUADS.
#include "points.glsl"

flat out vec4 sprite;  // The center in pixels, the depth and the diameter.
#if !IS_CASTER
flat out uvec4 appearance_and_stencil;
flat out float caster_radius;
#endif

void main() {
#if QUADS
    int id = gl_VertexID / 6;
#else
    int id = gl_VertexID;
#endif
    Page page = load_page(first_row + id / PAGE_POINTS);
    Point point = project_point(page, id % PAGE_POINTS);
    sprite = vec4(point.pixel, point.depth, point.diameter);
#if !IS_CASTER
    caster_radius = get_caster_radius_px(page, point.depth);
    uint id_and_receives = page.stencil_id << 1 | uint(page.receives_shadows);
    appearance_and_stencil = uvec4(load_point_appearance(page, id % PAGE_POINTS), id_and_receives, page.stencil_end);
#endif

    // OpenGL clips a point whose center is off screen. Clamped to the edge, it still covers its visible pixels.
    vec2 pixel = clamp(point.pixel, vec2(0.01), view_size - 0.01);
    bool is_visible = point.is_visible && all(lessThan(abs(pixel - point.pixel), vec2(0.5 * point.diameter)));
#if QUADS
    int corner = gl_VertexID % 6;
    pixel += (vec2(50 >> corner & 1, 44 >> corner & 1) - 0.5) * point.diameter;
#endif
    gl_Position = vec4(is_visible ? vec3(pixel / view_size * 2.0 - 1.0, 0.0) : vec3(2.0), 1.0);
    gl_PointSize = point.diameter + 1.0;
}
