// Draws a line over the image. Behind a surface, a wireframe is hidden and a bounding volume is dotted.
#include "clip_box.glsl"
#include "gbuffer.glsl"
#include "view.glsl"

uniform vec3 line_color;

in vec3 view_position;

layout(location = 0) out vec4 color_out;

const ivec2 NEIGHBOR_OFFSETS[4] = ivec2[](ivec2(1, 0), ivec2(-1, 0), ivec2(0, 1), ivec2(0, -1));

void main() {
    float depth = view_position.z;
    if (depth < view_near) discard;
#ifdef CLIP_BOX
    if (!is_in_box(view_position, clip_box)) discard;
#endif
#if HAS_GBUFFER
    // A line is up to half a pixel from the pixel's center, where a slanted surface has a different depth.
    ivec2 pixel = ivec2(gl_FragCoord.xy);
    float max_depth = load_opaque_depth(pixel);
    for (int i = 0; i < 4; i++) {
        ivec2 neighbor = clamp(pixel + NEIGHBOR_OFFSETS[i], ivec2(0), ivec2(view_size) - 1);
        max_depth = max(max_depth, load_opaque_depth(neighbor));
    }
    bool is_occluded = depth - 1.0 / get_pixels_per_unit(depth) > max_depth;
    if (is_occluded && (WIREFRAME != 0 || (pixel.x + 2 * pixel.y) % 5 != 0)) discard;
#endif
    color_out = vec4(line_color, 1.0);
}
