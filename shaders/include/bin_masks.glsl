// Divides a bin into 32 tiles, and finds the tiles that an ellipse overlaps.
#include "ellipse.glsl"

const ivec2 TILE_SIZE = ivec2(8, 4), BIN_TILES = BIN_SIZE / TILE_SIZE;

ivec2 get_tile_offset(int tile) {
    return ivec2(uint(tile) % uint(BIN_TILES.x), uint(tile) / uint(BIN_TILES.x)) * TILE_SIZE;
}

// Returns a bit for each overlapped tile, from the ellipse's extent in x over the pixel centers of each tile row.
uint get_tile_mask(Ellipse ellipse, vec2 bin_origin) {
    float radius = get_cutoff_radius(ellipse.opacity), tile_width = float(TILE_SIZE.x);
    vec2 center = ellipse.center - bin_origin;
    vec3 shape = ellipse.shape;
    float shear = -shape.y / shape.z, tiles_per_deviation = 1.0 / (tile_width * shape.x);
    float rightmost = radius * shear * inversesqrt(1.0 + shear * shear);
    vec2 center_columns = (center.x + vec2(0.5 - tile_width, tile_width - 0.5)) / tile_width;
    int mask = 0;
    for (int row = 0; row < BIN_TILES.y; row++) {
        float bottom = (float(row * TILE_SIZE.y) + 0.5 - center.y) * shape.z;
        float top = bottom + float(TILE_SIZE.y - 1) * shape.z;
        vec2 y = min(max(vec2(-rightmost, rightmost), bottom), top);
        vec2 x = shear * y + vec2(-1.0, 1.0) * sqrt(max(radius * radius - y * y, 0.0));
        vec2 columns = clamp(center_columns + x * tiles_per_deviation, 0.0, float(BIN_TILES.x));
        int bits = (1 << int(columns.y)) - 1 & -1 << int(ceil(columns.x));
        mask |= max(bottom, -top) < radius ? bits << row * BIN_TILES.x : 0;
    }
    return uint(mask);
}
