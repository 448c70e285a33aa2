/* Loads a model, runs it and reads the result. The picture here is a bright column on black.
 *
 *     cc examples/run.c $(pkg-config --cflags --libs tazza) -o run
 *     ./run examples/fashion/model.onnx */
#include <stdio.h>

#include <tazza/tazza.h>

int main(int argc, char **argv) {
    float pixels[28 * 28];
    for (int i = 0; i < 28 * 28; i++) pixels[i] = i % 28 > 9 && i % 28 < 18 ? 2.0F : -0.8F;
    const int64_t dims[] = {1, 1, 28, 28};

    tazza_error err;
    tazza_session *session = NULL;
    tazza_value *input = NULL, *output = NULL;
    bool failed = tazza_session_open(argc > 1 ? argv[1] : "model.onnx", NULL, &session, &err) ||
                  tazza_tensor_wrap(TAZZA_FLOAT32, 4, dims, NULL, pixels, &input, &err) ||
                  tazza_session_run(session, &input, 1, &output, 1, &err);
    if (failed) {
        fprintf(stderr, "%s\n", err.message);
    } else {
        const float *scores = tazza_value_data(output);
        for (int i = 0; i < tazza_value_count(output); i++) printf("%d: %f\n", i, scores[i]);
    }
    tazza_value_free(output);
    tazza_value_free(input);
    tazza_session_free(session);
    return failed;
}
