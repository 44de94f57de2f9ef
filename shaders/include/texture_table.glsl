// Addresses a long array that is stored as a texture with 2048 entries per line. See viewer/gpu/texture_table.py.
const int LINE_LENGTH = 2048;

ivec2 get_table_texel(int index) {
    return ivec2(index & (LINE_LENGTH - 1), index >> 11);
}

int get_table_index(vec2 texel) {
    return int(texel.y) * LINE_LENGTH + int(texel.x);
}
