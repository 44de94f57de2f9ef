// Decodes Gaussian splats and evaluates their colors. See viewer/content/splat_pages.py.
#include "draw_list.glsl"

// The properties of the glTF node that a page's splats belong to.
struct Node {
    mat3 to_view;
    bool is_antialiased;
    bool is_linear;
};

struct Splat {
    vec3 position;  // In view space.
    mat3 axes;      // In view space, each one standard deviation long.
    float opacity;
};

const int HEADER_TEXELS = 8;

Node load_node(Page page) {
    vec2 a = uintBitsToFloat(load_page_texel(page, 0)), b = uintBitsToFloat(load_page_texel(page, 1));
    vec2 c = uintBitsToFloat(load_page_texel(page, 2)), d = uintBitsToFloat(load_page_texel(page, 3));
    vec2 e = uintBitsToFloat(load_page_texel(page, 4));
    return Node(get_layer_to_view(page.row) * mat3(a, b, c, d, e.x), e.y != 0.0, load_page_texel(page, 5).x != 0u);
}

uvec2 load_splat_texel(Page page, int index, int column) {
    return load_page_texel(page, HEADER_TEXELS + column * PAGE_SPLATS + index);
}

vec4 load_splat_shorts(Page page, int index, int column) {
    uvec2 words = load_splat_texel(page, index, column);
    return vec4(ivec4(uvec4(words.x, words.x >> 16, words.y, words.y >> 16) & 0xFFFFu));
}

Splat load_splat(Page page, Node node, int index, float scale) {
    vec4 q = (load_splat_shorts(page, index, 1) - 32768.0) / 32767.0;
    vec4 sizes = load_splat_shorts(page, index, 2);
    vec3 s = exp2(sizes.xyz / 1024.0 - 40.0) * scale;
    mat3 axes = mat3(
        s.x * vec3(1.0 - 2.0 * (q.y * q.y + q.z * q.z), 2.0 * (q.x * q.y + q.w * q.z), 2.0 * (q.x * q.z - q.w * q.y)),
        s.y * vec3(2.0 * (q.x * q.y - q.w * q.z), 1.0 - 2.0 * (q.x * q.x + q.z * q.z), 2.0 * (q.y * q.z + q.w * q.x)),
        s.z * vec3(2.0 * (q.x * q.z + q.w * q.y), 2.0 * (q.y * q.z - q.w * q.x), 1.0 - 2.0 * (q.x * q.x + q.y * q.y)));
    return Splat(load_view_position(page, HEADER_TEXELS + index), node.to_view * axes, sizes.w / 65535.0);
}

vec4 unpack_signed_bytes(uint word) {
    return vec4(ivec4(uvec4(word << 24, word << 16, word << 8, word)) >> 24);
}

// The three words hold four RGB coefficients, which `basis` weights.
vec3 sum_harmonics(uint first, uint second, uint third, vec4 basis) {
    vec4 a = unpack_signed_bytes(first), b = unpack_signed_bytes(second), c = unpack_signed_bytes(third);
    return mat4x3(a.xyz, a.w, b.xy, b.zw, c.x, c.yzw) * basis;
}

// Evaluates the real spherical harmonics for the view direction in the node's coordinate system.
vec3 compute_splat_color(Page page, Node node, int index, vec3 position) {
    vec4 base = load_splat_shorts(page, index, 3);
    vec3 harmonics = vec3(0.0);
#if DEGREE > 0
    vec3 direction = normalize(inverse(node.to_view) * get_view_direction(position));
    float x = direction.x, y = direction.y, z = direction.z, xx = x * x, yy = y * y, zz = z * z;
    // A page pads its last coefficients with zeros.
    uvec2 a = load_splat_texel(page, index, 4), b = load_splat_texel(page, index, 5);
    harmonics += sum_harmonics(a.x, a.y, b.x, vec4(0.48860251 * vec3(-y, z, -x), 1.09254843 * x * y));
#endif
#if DEGREE > 1
    uvec2 c = load_splat_texel(page, index, 6);
    harmonics += sum_harmonics(b.y, c.x, c.y, vec4(-1.09254843 * y * z, 0.31539157 * (2.0 * zz - xx - yy),
                                        -1.09254843 * x * z, 0.54627422 * (xx - yy)));
#endif
#if DEGREE > 2
    uvec2 d = load_splat_texel(page, index, 7), e = load_splat_texel(page, index, 8);
    uvec2 f = load_splat_texel(page, index, 9);
    harmonics += sum_harmonics(d.x, d.y, e.x, vec4(-0.59004359 * y * (3.0 * xx - yy), 2.89061144 * x * y * z,
                                        -0.45704580 * y * (4.0 * zz - xx - yy),
                                        0.37317633 * z * (2.0 * zz - 3.0 * xx - 3.0 * yy)));
    harmonics += sum_harmonics(e.y, f.x, f.y, vec4(-0.45704580 * x * (4.0 * zz - xx - yy), 1.44530572 * z * (xx - yy),
                                        -0.59004359 * x * (xx - 3.0 * yy), 0.0));
#endif
    return max(base.rgb / 4096.0 - 8.0 + harmonics * exp2(base.a / 1024.0 - 40.0), 0.0);
}
