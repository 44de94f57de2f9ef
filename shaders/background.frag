// Fills the pixels that viewer/render/unlit.py left empty, which the depth test selects.
#include "background.glsl"

layout(location = 0) out vec4 color_out;
layout(location = 1) out float depth_out;

void main() {
    vec3 position = unproject_pixel(gl_FragCoord.xy, 1.0);
    vec4 color = get_background(get_ray_origin(position), get_view_direction(position));
    color_out = vec4(color.rgb / max(color.a, 1e-6), color.a);
    depth_out = 0.0;
}
