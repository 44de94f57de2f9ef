// Tests whether a caster is in front of any receiver, in a parallel view. See viewer/render/receiver_grid.py.
#ifdef HAS_RECEIVER_GRID
uniform sampler2DArray receiver_depths;
uniform float receiver_cell_px;

// The caster covers the pixels within `extent` of `center`, and no part of it is nearer than `min_depth`.
bool may_occlude_receiver(vec2 center, vec2 extent, float min_depth) {
    ivec3 size = textureSize(receiver_depths, 0);
    vec3 cell = vec3(center / receiver_cell_px, ceil(max(extent.x, extent.y) / receiver_cell_px));
    float max_depth = texelFetch(receiver_depths, ivec3(clamp(cell, vec3(0.0), vec3(size - 1))), 0).x;
    return min_depth < max_depth || cell.z >= float(size.z);
}
#endif
