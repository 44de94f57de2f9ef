// Draws a large point. For the camera it is a disc whose depth increases away from its center, so that overlapping
// points meet midway, as in a Voronoi diagram, instead of covering each other. A caster is a flat square.
#include "gbuffer_output.glsl"
#include "points.glsl"

flat in vec4 sprite;
#if !IS_CASTER
flat in uvec4 appearance_and_stencil;
flat in float caster_radius;
#endif

const float MAX_SQUARE_PX = 3.5;
const float CURVATURE = 2.5;

void main() {
    float radius = 0.5 * sprite.w;
    vec2 to_center = (sprite.xy - gl_FragCoord.xy + viewport_origin) / radius;
    bool is_in_square = max(abs(to_center.x), abs(to_center.y)) <= 1.0;
#if IS_CASTER
    if (!is_in_square) discard;
    gl_FragDepth = to_window_depth(encode_depth(sprite.z));
#else
    float squared_distance = dot(to_center, to_center);
    if (sprite.w < MAX_SQUARE_PX ? !is_in_square : squared_distance > 1.0) discard;
    uvec4 words = appearance_and_stencil;
    write_surface(Surface(words.x, words.y, radius, caster_radius, to_center, words.z >> 1, (words.z & 1u) != 0u,
                          sprite.z), words.w);
    float curved_depth = sprite.z + CURVATURE * min(squared_distance, 1.0) * radius / get_pixels_per_unit(sprite.z);
    gl_FragDepth = to_window_depth(encode_depth(curved_depth));
#endif
}
