// Scales the frame to the window, and composites it over a checkerboard where it is transparent.

uniform sampler2D color_buffer;
uniform vec2 window_size;

layout(location = 0) out vec4 color_out;

void main() {
    vec4 color = textureLod(color_buffer, gl_FragCoord.xy / window_size, 0.0);
    ivec2 square = ivec2(gl_FragCoord.xy) >> 4;
    color_out = vec4(mix(vec3(((square.x ^ square.y) & 1) == 0 ? 0.16 : 0.21), color.rgb, color.a), 1.0);
}
