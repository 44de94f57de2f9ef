// Divides the sum from accumulate.frag by its number of frames, and removes the premultiplication.
TEXELS(2D, rgba16) sum_buffer;
uniform float frame_count;

layout(location = 0) out vec4 color_out;

void main() {
    vec4 mean = fetch(sum_buffer, ivec2(gl_FragCoord.xy)) * (8192.0 / 255.0 / frame_count);
    color_out = vec4(mean.rgb / max(mean.a, 1e-6), mean.a);
}
