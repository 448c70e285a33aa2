#include "column.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <strings.h>

#include "tensor/strides.h"

tazza_status cli_column_open(tz_arena *arena, const char *text, const char *const *names,
                             cli_column *out, tazza_error *err) {
    *out = (cli_column){.label = text};
    if (cli_is_folder(text)) {
        TZ_TRY(cli_gallery_open(arena, text, &out->gallery, err));
        out->count = (int64_t)out->gallery.paths.count;
        return TAZZA_OK;
    }
    TZ_TRY(cli_array_open(arena, text, names, &out->array, err));
    out->label = out->array.label;
    out->count = out->array.count;
    return TAZZA_OK;
}

/* ---- Pictures ---- */

static bool is_channel_count(int64_t size) { return size == 1 || size == 3; }

static bool leaves_channels_open(const tazza_port *port) {
    return port->rank == 4 && port->dims[1] < 0 && port->dims[3] < 0;
}

/* [H,W], [H,W,C] or [C,H,W], for an input of the last two forms. */
static bool holds_pictures(const tz_data *sample, const tazza_port *port) {
    if (port->rank >= 0 && port->rank != 4) return false;
    if (port->rank == 4 && !leaves_channels_open(port) && !is_channel_count(port->dims[1]) &&
        !is_channel_count(port->dims[3]))
        return false;
    return sample->rank == 2 || (sample->rank == 3 && (is_channel_count(sample->dims[0]) ||
                                                       is_channel_count(sample->dims[2])));
}

static bool is_grey(const tz_data *sample) {
    return sample->rank == 2 ||
           (sample->rank == 3 && sample->dims[is_channel_count(sample->dims[0]) ? 0 : 2] == 1);
}

static tazza_status picture_in_array(const cli_array *array, tz_arena *scratch, int64_t index,
                                     cli_picture *out, tazza_error *err) {
    const int64_t *d = array->sample.dims;
    const bool grey = array->sample.rank == 2, planar = !grey && is_channel_count(d[0]);
    uint8_t *bytes = tz_arena_take(scratch, (size_t)array->sample.count, 1);
    TZ_TRY(cli_array_read(array, index, 1, bytes, err));
    *out = (cli_picture){d[0], d[1], grey ? 1 : d[2], bytes};
    if (!planar) return TAZZA_OK;
    TZ_TRY(cli_picture_create(scratch, d[1], d[2], d[0], out, err));
    tz_copy_strided(2, (int64_t[]){d[1] * d[2], d[0]}, 1, out->pixels, NULL, bytes,
                    (int64_t[]){1, d[1] * d[2]});
    return TAZZA_OK;
}

static const char *file_of(const cli_column *column, int64_t index) {
    return column->gallery.paths.count ? column->gallery.paths.items[index] : column->label;
}

/* As a batch of one. */
static tazza_status prepare_picture(const cli_column *column, tz_arena *scratch, int64_t index,
                                    tz_data *out, tazza_error *err) {
    cli_picture picture;
    TZ_TRY(column->gallery.paths.count
               ? cli_load_picture(scratch, file_of(column, index), &picture, err)
               : picture_in_array(&column->array, scratch, index, &picture, err));
    const tazza_status status =
        cli_picture_to_tensor(scratch, picture, column->recipe, &column->port, out, err);
    return tz_blame(err, status, "%s", file_of(column, index));
}

static tazza_status bind_pictures(tz_arena *arena, cli_column *column, tazza_error *err) {
    tazza_port *port = &column->port;
    const tz_data *sample = &column->array.sample;
    if (port->rank > 0) {
        int64_t *dims = tz_arena_copy(arena, port->dims, (size_t)port->rank, sizeof *dims);
        if (dims[0] > 1) dims[0] = 1; /* the recipe makes one picture at a time */
        if (leaves_channels_open(port) && is_grey(sample))
            dims[column->recipe->layout == CLI_NHWC ? 3 : 1] = 1;
        port->dims = dims;
    }
    tz_arena *scratch = tz_arena_child(arena);
    tz_data first;
    TZ_TRY(prepare_picture(column, scratch, 0, &first, err));
    column->reading = CLI_PICTURES;
    column->sample = tz_tensor_view(first.dtype, first.rank - 1, first.dims + 1, NULL);
    tz_arena_release(scratch);
    return TAZZA_OK;
}

static tazza_status read_picture(const cli_column *column, tz_arena *scratch, int64_t index,
                                 void *to, tazza_error *err) {
    tz_data one;
    TZ_TRY(prepare_picture(column, scratch, index, &one, err));
    const tz_data found = tz_tensor_view(one.dtype, one.rank - 1, one.dims + 1, NULL);
    if (!tz_same_shape(&found, &column->sample))
        return tz_fail(err, TAZZA_BAD_SHAPE,
                       "%s gives %s, but %s gives %s; --resize HxW or --crop makes them one size",
                       file_of(column, index), tz_show_data(&found).text, file_of(column, 0),
                       tz_show_data(&column->sample).text);
    memcpy(to, one.data, tz_bytes(&one));
    return TAZZA_OK;
}

/* ---- Numbers ---- */

static int long_axes(const int64_t *dims, int rank) {
    int count = 0;
    for (int axis = 0; axis < rank; axis++) count += dims[axis] != 1;
    return count;
}

/* Axes of size 1 may come and go. */
static bool fit_axes(const tz_data *sample, int rank, const int64_t *wanted, int64_t *dims) {
    int next = 0;
    for (int axis = 0; axis < rank; axis++) {
        while (sample->rank != rank && next < sample->rank && sample->dims[next] == 1) next++;
        const bool takes_none = next == sample->rank || (wanted[axis] == 1 && sample->rank != rank);
        dims[axis] = takes_none ? 1 : sample->dims[next++];
        if (wanted[axis] >= 0 && dims[axis] != wanted[axis]) return false;
    }
    return tz_dims_product(dims, 0, rank) == sample->count;
}

bool cli_column_fits(const cli_column *column, const tazza_port *port, tz_data *out) {
    const tz_data *sample = &column->array.sample;
    *out = *sample;
    out->dtype = port->dtype;
    if (port->rank <= 0) return port->rank < 0;
    const int64_t *wanted = port->dims + 1;
    int64_t count;
    out->rank = port->rank - 1;
    if (fit_axes(sample, out->rank, wanted, out->dims)) return true;
    /* Only a flat row is reshaped, since [H,W,C] read as [C,H,W] would train on noise. */
    memcpy(out->dims, wanted, (size_t)out->rank * sizeof *wanted);
    if (column->recipe && out->rank == 1 && wanted[0] < 0) out->dims[0] = sample->count;
    return tz_count_elements(out->rank, out->dims, &count) && count == sample->count &&
           (long_axes(wanted, out->rank) == 1 || long_axes(sample->dims, sample->rank) == 1);
}

static tazza_status check_port(const char *role, const tazza_port *port, tazza_error *err) {
    const tz_dtype_class class_ = tz_dtype(port->dtype)->class_;
    if (port->kind != TAZZA_TENSOR || class_ == TZ_CLASS_STRING || class_ == TZ_CLASS_COMPLEX)
        return tz_fail(err, TAZZA_UNSUPPORTED, "%s \"%s\" is %s; a data set has only real numbers",
                       role, port->name, cli_show_port(port).text);
    bool batch_is_first = port->rank != 0;
    for (int axis = port->rank - 1; axis >= 0; axis--)
        if (port->dim_names[axis] && !strncasecmp(port->dim_names[axis], "batch", 5) &&
            !strpbrk(port->dim_names[axis], " *+"))
            batch_is_first = axis == 0;
    if (batch_is_first) return TAZZA_OK;
    return tz_fail(err, TAZZA_UNSUPPORTED, "%s \"%s\" is %s, but its first axis must be the batch",
                   role, port->name, cli_show_port(port).text);
}

tazza_status cli_column_bind(tz_arena *arena, cli_column *column, const char *role,
                             const tazza_port *port, const cli_recipe *recipe, tazza_error *err) {
    TZ_TRY(check_port(role, port, err));
    column->port = *port;
    column->recipe = recipe;
    column->reading = recipe ? CLI_PIXELS : CLI_NUMBERS;
    const cli_array *array = &column->array;
    if (recipe && (column->gallery.paths.count || holds_pictures(&array->sample, port)))
        return bind_pictures(arena, column, err);
    if (array->strings)
        return tz_fail(err, TAZZA_BAD_TYPE, "%s holds text, but %s \"%s\" is %s", column->label,
                       role, port->name, cli_show_port(port).text);
    if (!cli_column_fits(column, port, &column->sample) || column->sample.rank == TZ_MAX_RANK)
        return tz_fail(err, TAZZA_BAD_SHAPE, "%s is %s, whose samples do not fit %s \"%s\", %s",
                       column->label, cli_show_array(array).text, role, port->name,
                       cli_show_port(port).text);
    if (recipe && (recipe->mean.count > 1 || recipe->std.count > 1 || recipe->bgr))
        return tz_fail(err, TAZZA_BAD_SHAPE,
                       "%s is %s, which has no three channels for the mean, std and --bgr",
                       column->label, cli_show_array(array).text);
    return TAZZA_OK;
}

static tazza_status convert(const cli_column *column, int64_t index, const tz_data *from, void *to,
                            tazza_error *err) {
    const tazza_dtype dtype = column->sample.dtype;
    const cli_recipe *r = column->recipe;
    const bool real = tz_is_float(dtype);
    const double least = tz_dtype_lowest(dtype), most = tz_dtype_highest(dtype);
    for (int64_t i = 0; i < from->count; i++) {
        double value = tz_get_f64(from, i);
        if (r) value = (value * r->scale - r->mean.values[0]) / r->std.values[0];
        if (!real && !(value == floor(value) && value >= least && value <= most))
            return tz_fail(err, TAZZA_BAD_DATA, "%s: sample %" PRId64 " holds %s, which is no %s",
                           column->label, index, cli_show_element(from, i).text,
                           tazza_dtype_name(dtype));
        tz_store_f64(dtype, to, i, value);
    }
    return TAZZA_OK;
}

tazza_status cli_column_read(const cli_column *column, tz_arena *scratch, int64_t index, void *to,
                             tazza_error *err) {
    if (column->reading == CLI_PICTURES) return read_picture(column, scratch, index, to, err);
    if (column->reading == CLI_INDICES) {
        *(int64_t *)to = column->indices[index];
        return TAZZA_OK;
    }
    tz_data stored = column->array.sample;
    if (stored.dtype == column->sample.dtype && stored.dtype != TAZZA_BOOL)
        return cli_array_read(&column->array, index, 1, to, err);
    stored.data = tz_arena_take(scratch, tz_bytes(&stored), 1);
    TZ_TRY(cli_array_read(&column->array, index, 1, stored.data, err));
    return convert(column, index, &stored, to, err);
}
