/* Training a model. The conventions are those of tazza.h; docs/training.md is the manual. */
#ifndef TAZZA_TRAIN_H
#define TAZZA_TRAIN_H

#include "tazza.h"

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Options ---- */

/* Stands for 0 in a field where 0 would choose another default. */
#define TAZZA_ZERO 1e-300

/* Zero is each field's default, and so is a NULL pointer for the whole. All of it is copied. Write
 * `tazza_train_options how = {.size = sizeof how, .optimizer = "sgd", .momentum = 0.9};`. */
typedef struct tazza_train_options {
    size_t size; /* sizeof(tazza_train_options), so that later releases can add fields */

    /* "cross_entropy", the default; "mse"; or the name of a tensor that the graph computes, whose
     * mean is the loss. */
    const char *loss;
    /* The tensor that is compared with the target. The default is the first output. */
    const char *output;
    /* Its axis of classes, from the end if negative. The default follows from the target. */
    int32_t class_axis;

    /* "adam", the default; "adamw", "sgd" or "adagrad". Arithmetic and defaults are PyTorch's. */
    const char *optimizer;
    double learning_rate; /* 0.001, or 0.01 for Adagrad */
    double weight_decay;  /* 0, or 0.01 for AdamW */
    double momentum;      /* of SGD */
    int32_t nesterov;     /* likewise */
    double beta1, beta2;  /* of Adam and AdamW: 0.9 and 0.999 */
    double epsilon;       /* 1e-8, or 1e-10 for Adagrad */

    /* The rate rises evenly during the first `warmup_steps`. Then it is "constant", the default;
     * or falls, "linear" or "cosine", to reach 0 once `schedule_steps` have been taken in all; or,
     * with "step", is multiplied by `schedule_factor` (0.1) after every `schedule_steps`. */
    const char *schedule;
    int64_t warmup_steps, schedule_steps;
    double schedule_factor;

    double clip_norm;  /* scales the gradients down, together, to at most this Euclidean norm */
    double clip_value; /* then limits each element to this magnitude */

    /* Lists of names that end with NULL, in which * stands for any text and ? for one character.
     * `train` picks the weights to train instead of all, and `freeze` then leaves some out. A full
     * name in `train` also picks a float constant that would not count as a weight. */
    const char *const *train;
    const char *const *freeze;

    /* Nonzero makes steps use each batch's own statistics in BatchNormalization, and turns Dropout
     * on. By default they run the model as it is written. */
    int32_t training_mode;
    uint64_t seed; /* of Dropout and other random operators */

    /* For data-parallel training, the number of this process: each draws its own random numbers. */
    int32_t rank;
    /* Each step calls it on the same series of buckets in every process: they hold the loss, the
     * gradients and the running statistics. It replaces each value by the mean over all processes,
     * weighted by their shares if their batches differ in size. A result other than 0 fails the
     * step with TAZZA_CANCELLED. */
    int (*average)(void *context, float *values, size_t count);
    void *context;
} tazza_train_options;

/* ---- Trainers ---- */

/* A model's weights, and the optimiser's state. One thread uses it at a time. */
typedef struct tazza_trainer tazza_trainer;

/* The model may be freed as soon as this returns. `options` are those of a session. An operator
 * that would need a gradient and has none is named in the error. */
TAZZA_API tazza_status tazza_trainer_create(const tazza_model *model,
                                            const tazza_train_options *how,
                                            const tazza_options *options, tazza_trainer **out,
                                            tazza_error *err);
TAZZA_API void tazza_trainer_free(tazza_trainer *trainer);

/* The model's inputs, without those that have a default; NULL past the last one. The first
 * dimension is open wherever the trainer takes other batch sizes than the model declares. */
TAZZA_API const tazza_port *tazza_trainer_input(const tazza_trainer *trainer, size_t index);
/* The tensor that is compared with the target, or that is the loss. */
TAZZA_API const tazza_port *tazza_trainer_output(const tazza_trainer *trainer);
/* The name of a weight that is trained; NULL past the last one. `*value`, unless `value` is NULL,
 * gets the weight itself, which the trainer owns and each step changes. */
TAZZA_API const char *tazza_trainer_weight(const tazza_trainer *trainer, size_t index,
                                           const tazza_value **value);

/* How many steps have succeeded, those before a checkpoint that was resumed included. */
TAZZA_API int64_t tazza_trainer_steps(const tazza_trainer *trainer);
/* The rate of the next step, with the schedule applied. */
TAZZA_API double tazza_trainer_learning_rate(const tazza_trainer *trainer);
/* Replaces the rate to which the schedule is applied. Here 0 means 0. */
TAZZA_API tazza_status tazza_trainer_set_learning_rate(tazza_trainer *trainer, double rate,
                                                       tazza_error *err);

/* ---- Batches ---- */

/* Inputs go by position, as in tazza_session_run. The target may have any real type. It is class
 * indices (of which -100 is ignored) or probabilities for "cross_entropy", and has the output's
 * shape for "mse". For a loss in the graph it is NULL, or else feeds the one input that is left
 * out. `loss`, unless NULL, gets the mean loss of the batch. */

/* Computes the loss and its gradients, and updates the weights. A step on shapes that were seen
 * before allocates nothing. A failure changes nothing; it is TAZZA_BAD_DATA if the loss or a
 * gradient is not finite. */
TAZZA_API tazza_status tazza_trainer_step(tazza_trainer *trainer, tazza_value *const *inputs,
                                          size_t input_count, const tazza_value *target,
                                          double *loss, tazza_error *err);
/* Runs the model as it would be saved, and changes nothing. `output`, unless NULL, gets the tensor
 * of tazza_trainer_output: a new value if `*output` is NULL, and else in that one from an earlier
 * call. The target may then be left out, which makes `*loss` NaN unless the graph computes it. */
TAZZA_API tazza_status tazza_trainer_evaluate(tazza_trainer *trainer, tazza_value *const *inputs,
                                              size_t input_count, const tazza_value *target,
                                              double *loss, tazza_value **output, tazza_error *err);
/* The gradients of the loss, before any averaging, clipping or weight decay; it changes nothing.
 * `gradients` has an entry for each of tazza_trainer_weight, which is filled as `*output` above. */
TAZZA_API tazza_status tazza_trainer_gradients(tazza_trainer *trainer, tazza_value *const *inputs,
                                               size_t input_count, const tazza_value *target,
                                               double *loss, tazza_value **gradients,
                                               tazza_error *err);

/* ---- Files ---- */

/* Writes the model with its present weights, for inference, as tazza_model_save does. */
TAZZA_API tazza_status tazza_trainer_save(const tazza_trainer *trainer, const char *path,
                                          tazza_error *err);
/* Writes the weights and all of the optimiser's state as safetensors, under a temporary name that
 * is then renamed. `metadata` is NULL, or keys and values in turn and then NULL; keys that start
 * with "tazza." are reserved. The file also serves as `weights` in tazza_options. */
TAZZA_API tazza_status tazza_trainer_checkpoint(const tazza_trainer *trainer, const char *path,
                                                const char *const *metadata, tazza_error *err);
/* Goes on from a checkpoint of the same weights and optimiser, with its count of steps and its
 * seed. The other options stay as they were given. A failure changes nothing. */
TAZZA_API tazza_status tazza_trainer_resume(tazza_trainer *trainer, const char *path,
                                            tazza_error *err);
/* The key of one of the caller's entries in the checkpoint that was last resumed; NULL past the
 * last one. Its text goes to `*value`. Both last until the next resumption. */
TAZZA_API const char *tazza_trainer_metadata(const tazza_trainer *trainer, size_t index,
                                             const char **value);

/* ---- Several processes ---- */

/* Makes the trainers of all processes equal, after they were created or one of them resumed. Each
 * calls this, and `broadcast` is called on the same series of buffers in each: it overwrites the
 * bytes with those of one chosen process. A result other than 0 fails with TAZZA_CANCELLED, and
 * leaves a mixture. No buffer is larger than 1 GiB. Metadata is not passed on. */
TAZZA_API tazza_status tazza_trainer_synchronize(tazza_trainer *trainer,
                                                 int (*broadcast)(void *context, void *bytes,
                                                                  size_t size),
                                                 void *context, tazza_error *err);

#ifdef __cplusplus
}
#endif
#endif
