// Scatters small points as one-pixel GL_POINTS, with the same keys and IDs as points_scatter.comp.
#include "points.glsl"

flat out uvec2 key_and_id;

void main() {
    ivec2 texel;
    uint key;
    int id = first_row * PAGE_POINTS + (gl_VertexID << decimation_level);
    Point point = project_point(load_page(id / PAGE_POINTS), id % PAGE_POINTS);
    bool is_in_target = scatter_point(point, texel, key);
    vec3 window_position = vec3((vec2(texel) + 0.5) / (view_size + 2.0), to_window_depth(key >> 8));
    gl_Position = vec4(is_in_target ? window_position * 2.0 - 1.0 : vec3(2.0), 1.0);
    gl_PointSize = 1.0;
    key_and_id = uvec2(key, id);
}
