// The arguments of an indirect draw of the sorted splats, followed by their count. See viewer/render/splat_sort.py.
layout(std430, binding = 0) buffer draw_command {
    uint vertex_count, instance_count, first_vertex, first_instance, visible_count;
};
