// Evaluates a list of probes with the functions that color the image, so that numbers and colors agree.
// The result is the visibility in one depth map, the hours of sun, or the two masks of query_observers().
#include "analysis_overlay.glsl"
#include "texture_table.glsl"

uniform sampler2D probes;
uniform int probe_count;
uniform mat3 depth_view_axes;
uniform vec3 depth_view_origin;
uniform vec2 depth_view_size;
uniform float depth_view_scale;

layout(location = 0) out vec2 result;

void main() {
    ivec2 texel = get_table_texel(2 * min(get_table_index(gl_FragCoord.xy), probe_count - 1));
    vec4 first = texelFetch(probes, texel, 0), second = texelFetch(probes, texel + ivec2(1, 0), 0);
    Receiver receiver = Receiver(first.xyz, second.xyz, first.w, second.w);
#if defined(QUERIES_DEPTH_MAP)
    receiver.position -= depth_view_origin;
    DepthMap map = DepthMap(0, depth_view_axes, depth_view_size, depth_view_scale, false);
    result = vec2(is_visible_in_map(receiver, map), 0.0);
#elif defined(QUERIES_SUN_MAP)
    result = vec2(sample_sun_map(receiver), 0.0);
#else
    result = vec2(query_observers(receiver));
#endif
}
