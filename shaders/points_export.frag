// Writes the view-space position of each point of the draw list, and 1 if the point exists and passes the filter.
#include "points.glsl"

uniform int row_count;

layout(location = 0) out vec4 point;

void main() {
    int entry = get_table_index(gl_FragCoord.xy), index = entry % PAGE_POINTS;
    Page page = load_page(min(entry / PAGE_POINTS, row_count - 1));
    vec3 position = load_view_position(page, index);
    point = vec4(position, index < page.count && passes_filter(page, index, position));
}
