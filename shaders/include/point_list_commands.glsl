// Describes a draw list of points that was built by compute shaders. See viewer/render/compute_point_list.py.

// The draw methods of viewer/render/point_list.py. That of a scattered page is SCATTERED plus its decimation level.
const int SPRITES = 0, SPRITE_QUADS = 1, SURFEL_SPRITES = 2, SURFEL_QUADS = 3, SCATTERED = 4, METHOD_COUNT = 11;

// moderngl pads a draw command to five words.
struct DrawCommand {
    int vertex_count, instance_count, first_vertex, first_instance, padding;
};

layout(std430, binding = 0) buffer list_commands {
    int scatter_group_counts[5];
    DrawCommand draw_commands[SCATTERED];
    int method_starts[METHOD_COUNT + 1];  // The first row of each method, and then the row count.
};
