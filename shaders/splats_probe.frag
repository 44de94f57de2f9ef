// Writes the alpha and the depth of each listed splat at one pixel.
#include "ellipse.glsl"

uniform vec2 probed_pixel;
uniform int id_count;

layout(location = 0) out vec2 alpha_and_depth;

void main() {
    Ellipse ellipse = load_sorted_ellipse(min(get_table_index(gl_FragCoord.xy), id_count - 1));
    alpha_and_depth = sample_ellipse(ellipse, probed_pixel);
}
