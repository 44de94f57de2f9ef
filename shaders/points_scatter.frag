// Writes the key and the ID of a point from points_scatter.vert.
flat in uvec2 key_and_id;

layout(location = 0) out uint key;
layout(location = 1) out uint id;

void main() {
    key = key_and_id.x;
    id = key_and_id.y;
}
