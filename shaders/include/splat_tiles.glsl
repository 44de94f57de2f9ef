// Draws the splats of one tile per thread, front to back, until the tile is saturated. A work group is one vector of a
// CPU, so loading and preparing eight different splats costs the same as one. See viewer/render/splat_bins.py.
//
// The including shader first defines the type Pixel, load_pixel(), blend_pixel(), is_pixel_saturated() and
// store_pixel().
#include "bin_masks.glsl"
#include "work_group.glsl"

layout(local_size_x = 8) in;

TEXELS(2D, rgba32ui) tile_jobs;  // A tile's pixel origin, the start of its list, and its splat count.
TEXELS(2D, rg32ui) tile_lists;   // A nonzero mask word, and the index of the key of its first bit.
TEXELS(2D, r32ui) binned_ids;
uniform int job_count;

const int SPLATS_PER_SATURATION_TEST = 8;
// A Gaussian's exponent is quadratic, so the ratios of its values at consecutive pixels are a geometric sequence, and
// a pixel costs two multiplications. The sequences run from the middle of a tile into its left and right halves.
// In a larger half, the values of the narrowest splats would underflow.
const ivec2 HALF_TILE_SIZE = TILE_SIZE / ivec2(2, 1);

// Drivers keep an array in registers only if they unroll its loops, and Mesa does if a loop spans one dimension.
#define FOR_EACH_SIDE for (int side = 0; side < 2; side++)
#define FOR_EACH_ROW for (int row = 0; row < HALF_TILE_SIZE.y; row++)
#define FOR_EACH_COLUMN for (int column = 0; column < HALF_TILE_SIZE.x; column++)

ivec2 tile_origin;
Pixel tile_pixels[2][HALF_TILE_SIZE.y][HALF_TILE_SIZE.x];

ivec2 get_tile_pixel(int side, int row, int column) {
    return tile_origin + ivec2(side == 0 ? HALF_TILE_SIZE.x - 1 - column : HALF_TILE_SIZE.x + column, row);
}

// `ellipse` must overlap the tile, or else the ratios may overflow.
void blend_ellipse(Ellipse ellipse) {
    const float EXPONENT_SCALE = -0.5 / log(2.0);
    vec3 shape = ellipse.shape;
    float cutoff = get_cutoff_alpha(ellipse.opacity);
    vec2 deviations = whiten_offset(shape, vec2(tile_origin) + vec2(HALF_TILE_SIZE.x, 0.5) - ellipse.center);
    vec2 curvatures = vec2(shape.x * shape.x, dot(shape.yz, shape.yz));
    float middle_alpha = ellipse.opacity * exp2(EXPONENT_SCALE * (dot(deviations, deviations) + 0.25 * curvatures.x));
    float middle_row_ratio = exp2(EXPONENT_SCALE * (2.0 * dot(deviations, shape.yz) + curvatures.y));
    vec2 ratio_factors = exp2(2.0 * EXPONENT_SCALE * curvatures);
    // The factors of the alpha and of the row ratio for half a pixel to the right.
    vec2 right_factors = exp2(EXPONENT_SCALE * shape.x * vec2(deviations.x, shape.y));
    FOR_EACH_SIDE {
        vec2 factors = side == 0 ? 1.0 / right_factors : right_factors;
        float first_alpha = middle_alpha * factors.x, row_ratio = middle_row_ratio * factors.y;
        float first_ratio = factors.x * factors.x * ratio_factors.x;
        FOR_EACH_ROW {
            float alpha = first_alpha, ratio = first_ratio;
            FOR_EACH_COLUMN {
                blend_pixel(tile_pixels[side][row][column], get_tile_pixel(side, row, column), ellipse,
                            alpha > cutoff ? alpha : 0.0);
                alpha *= ratio;
                ratio *= ratio_factors.x;
            }
            first_alpha *= row_ratio;
            row_ratio *= ratio_factors.y;
            first_ratio *= factors.y * factors.y;
        }
    }
}

bool is_tile_saturated(Ellipse last_ellipse) {
    bool is_saturated = true;
    FOR_EACH_SIDE FOR_EACH_ROW FOR_EACH_COLUMN {
        is_saturated = is_pixel_saturated(tile_pixels[side][row][column], last_ellipse) ? is_saturated : false;
    }
    return is_saturated;
}

// Reads ahead of the blending in two stages, so that the loads of one iteration do not wait for each other.
struct ListCursor {
    int list_index;
    uint unread_bits;
    int first_key;
    int next_key;
    int id;
};

void advance_cursor(inout ListCursor cursor) {
    cursor.id = int(fetch(binned_ids, get_table_texel(cursor.next_key)).x);
    uvec2 entry = fetch(tile_lists, get_table_texel(cursor.list_index)).xy;
    bool takes_entry = cursor.unread_bits == 0u;
    uint bits = takes_entry ? entry.x : cursor.unread_bits, lowest_bit = bits & -bits;
    cursor.list_index += int(takes_entry);
    cursor.unread_bits = bits ^ lowest_bit;
    cursor.first_key = takes_entry ? int(entry.y) : cursor.first_key;
    // The exponent of a power of two is its logarithm. That is faster than findLSB() on llvmpipe.
    cursor.next_key = cursor.first_key + (floatBitsToInt(float(int(lowest_bit))) >> 23 & 255) - 127;
}

void main() {
    int job_index = get_work_group_index() * 8 + int(gl_LocalInvocationID.x);
    if (job_index >= job_count) return;
    ivec4 job = ivec4(fetch(tile_jobs, get_table_texel(job_index)));
    tile_origin = job.xy;
    FOR_EACH_SIDE FOR_EACH_ROW FOR_EACH_COLUMN {
        tile_pixels[side][row][column] = load_pixel(get_tile_pixel(side, row, column));
    }
    ListCursor cursor = ListCursor(job.z, 0u, 0, 0, 0);
    advance_cursor(cursor);
    advance_cursor(cursor);
    int remaining_count = job.w;
    do {
        int count_at_test = max(remaining_count - SPLATS_PER_SATURATION_TEST, 0);
        Ellipse ellipse;
        do {
            ellipse = load_ellipse(cursor.id);
            advance_cursor(cursor);
            blend_ellipse(ellipse);
            remaining_count--;
        } while (remaining_count > count_at_test);
        remaining_count = is_tile_saturated(ellipse) ? 0 : remaining_count;
    } while (remaining_count > 0);
    FOR_EACH_SIDE FOR_EACH_ROW FOR_EACH_COLUMN {
        store_pixel(tile_pixels[side][row][column], get_tile_pixel(side, row, column));
    }
}
