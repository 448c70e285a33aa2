/* For tiles.cl: matrices at any strides. */
#define BEGIN(matrix) \
    const u32 a_first = a_start(matrix), b_first = b_start(matrix), c_first = c_start(matrix);
#define LOAD_A(to, row, depth) to = (real)A(a_first + row * a_row + depth * a_column)
#define LOAD_B(to, depth, column) to = (real)B(b_first + depth * b_row + column * b_column)
#define C_AT(row, column) (c_first + row * c_row + column * c_column)
#define A_ALONG_DEPTH (a_column == 1)
#define B_ALONG_DEPTH (b_column != 1)
