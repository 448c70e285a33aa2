/* Fine-tunes a model, and saves it. The pictures here are stripes: across in class 0, down in 1.
 *
 *     cc examples/train.c $(pkg-config --cflags --libs tazza) -o train
 *     ./train examples/fashion/model.onnx stripes.onnx */
#include <stdio.h>

#include <tazza/train.h>

enum { BATCH = 8, SIDE = 28, STEPS = 30 };

static float pixels[BATCH][SIDE][SIDE];
static int64_t classes[BATCH];

static void draw_batch(int step) {
    for (int i = 0; i < BATCH; i++) {
        const int stripe = (step + i / 2 * 5) % (SIDE - 4);
        classes[i] = i % 2;
        for (int y = 0; y < SIDE; y++)
            for (int x = 0; x < SIDE; x++) {
                const int offset = (classes[i] ? x : y) - stripe;
                pixels[i][y][x] = offset >= 0 && offset < 4 ? 2.0F : -0.8F;
            }
    }
}

int main(int argc, char **argv) {
    if (argc != 3) {
        fprintf(stderr, "usage: %s MODEL OUT.onnx\n", argv[0]);
        return 2;
    }
    const tazza_train_options how = {.size = sizeof how, .optimizer = "adamw", .clip_norm = 1};
    const int64_t dims[] = {BATCH, 1, SIDE, SIDE};

    tazza_error err;
    tazza_model *model = NULL;
    tazza_trainer *trainer = NULL;
    tazza_value *input = NULL, *target = NULL;
    bool failed = tazza_model_load(argv[1], NULL, &model, &err) ||
                  tazza_trainer_create(model, &how, NULL, &trainer, &err) ||
                  tazza_tensor_wrap(TAZZA_FLOAT32, 4, dims, NULL, pixels, &input, &err) ||
                  tazza_tensor_wrap(TAZZA_INT64, 1, dims, NULL, classes, &target, &err);
    tazza_model_free(model);
    for (int step = 0; step < STEPS && !failed; step++) {
        double loss;
        draw_batch(step);
        failed = tazza_trainer_step(trainer, &input, 1, target, &loss, &err);
        if (!failed) printf("step %d: loss %f\n", step + 1, loss);
    }
    failed = failed || tazza_trainer_save(trainer, argv[2], &err);
    if (failed) fprintf(stderr, "%s\n", err.message);
    tazza_value_free(target);
    tazza_value_free(input);
    tazza_trainer_free(trainer);
    return failed;
}
