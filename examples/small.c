/* Runs a model of fixed input shapes, as a program on a small device would. Each input is a file
 * of raw elements in C order, and the outputs go to standard output in the same form.
 *
 *     make small MODEL=model.tflite
 *     build-small/small model.tflite input.bin > output.bin */
#include <stdio.h>

#include <tazza/tazza.h>

enum { MAX_PORTS = 32 };

static bool fail(tazza_error *err, const char *name, const char *reason) {
    snprintf(err->message, sizeof err->message, "%s: %s", name, reason);
    return false;
}

static size_t bytes_of(const tazza_value *tensor) {
    return (size_t)tazza_value_count(tensor) * tazza_dtype_size(tazza_value_dtype(tensor));
}

/* A size that the model leaves open, such as the batch, is 1. */
static bool read_input(const tazza_port *port, const char *path, tazza_value **out,
                       tazza_error *err) {
    int64_t dims[8];
    if (!port) return fail(err, path, "the model has no input for this file");
    if (port->kind != TAZZA_TENSOR || port->dtype == TAZZA_STRING || port->rank < 0 ||
        port->rank > 8)
        return fail(err, port->name, "not a tensor of numbers with a known rank up to 8");
    for (int axis = 0; axis < port->rank; axis++)
        dims[axis] = port->dims[axis] < 0 ? 1 : port->dims[axis];
    if (tazza_tensor_create(port->dtype, port->rank, dims, out, err)) return false;

    FILE *file = fopen(path, "rb");
    if (!file) return fail(err, path, "cannot be opened");
    const size_t size = bytes_of(*out);
    const bool fits = fread(tazza_value_data(*out), 1, size, file) == size && getc(file) == EOF;
    fclose(file);
    if (!fits)
        snprintf(err->message, sizeof err->message, "%s: input \"%s\" takes %zu bytes", path,
                 port->name, size);
    return fits;
}

static bool write_output(const tazza_port *port, const tazza_value *value, tazza_error *err) {
    if (port->kind != TAZZA_TENSOR || tazza_value_dtype(value) == TAZZA_STRING)
        return fail(err, port->name, "not a tensor of numbers");
    const size_t size = bytes_of(value);
    return (fwrite(tazza_value_data(value), 1, size, stdout) == size && !fflush(stdout)) ||
           fail(err, port->name, "cannot be written");
}

int main(int argc, char **argv) {
    if (argc < 2 || argc - 2 > MAX_PORTS) {
        fprintf(stderr, "usage: %s MODEL [INPUT.bin]... > OUTPUT.bin\n", argv[0]);
        return 2;
    }
    tazza_error err;
    tazza_session *session = NULL;
    tazza_value *inputs[MAX_PORTS] = {0}, *outputs[MAX_PORTS] = {0};
    size_t input_count = (size_t)argc - 2, output_count = 0;

    bool ok = !tazza_session_open(argv[1], NULL, &session, &err);
    for (size_t i = 0; ok && i < input_count; i++)
        ok = read_input(tazza_session_input(session, i), argv[i + 2], &inputs[i], &err);
    while (ok && tazza_session_output(session, output_count)) output_count++;
    if (output_count > MAX_PORTS) ok = fail(&err, argv[1], "too many outputs");
    ok = ok && !tazza_session_run(session, inputs, input_count, outputs, output_count, &err);
    for (size_t i = 0; ok && i < output_count; i++)
        ok = write_output(tazza_session_output(session, i), outputs[i], &err);
    if (!ok) fprintf(stderr, "%s\n", err.message);

    for (size_t i = 0; i < MAX_PORTS; i++) {
        tazza_value_free(inputs[i]);
        tazza_value_free(outputs[i]);
    }
    tazza_session_free(session);
    return !ok;
}
