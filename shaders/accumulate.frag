// Outputs a frame with premultiplied alpha, so that a transparent background adds no color to an edge.
TEXELS(2D, rgba8) color_buffer;

layout(location = 0) out vec4 color_out;

// The 16-bit sum has room for 32 frames.
void main() {
    vec4 color = fetch(color_buffer, ivec2(gl_FragCoord.xy));
    color_out = vec4(color.rgb * color.a, color.a) * (255.0 / 8192.0);
}
