// Copies the depth and the point radius of every second pixel, so that the relief's taps read little memory.
#include "gbuffer.glsl"

layout(location = 0) out vec2 depth_and_radius;

void main() {
    Surface surface = load_surface(2 * ivec2(gl_FragCoord.xy));
    depth_and_radius = vec2(surface.depth, (surface.color & FLAG_MESH) != 0u ? 0.0 : surface.radius);
}
