/* A trainer's options, checked and with their defaults, and the learning rate that they give. */
#ifndef TZ_TRAIN_SETTINGS_H
#define TZ_TRAIN_SETTINGS_H

#include "base/arena.h"
#include "tazza/train.h"

typedef enum tz_loss { TZ_CROSS_ENTROPY, TZ_SQUARED_ERROR, TZ_LOSS_IN_GRAPH } tz_loss;
typedef enum tz_optimizer { TZ_ADAM, TZ_ADAMW, TZ_SGD, TZ_ADAGRAD } tz_optimizer;
typedef enum tz_schedule { TZ_CONSTANT, TZ_LINEAR, TZ_COSINE, TZ_STEPWISE } tz_schedule;

typedef struct tz_settings {
    tazza_train_options how; /* without its lists; `output` also names a loss in the graph */
    tz_loss loss;
    tz_optimizer optimizer;
    tz_schedule schedule;
} tz_settings;

/* `given` has this release's size. Its texts are copied to the arena. */
tazza_status tz_settings_make(tz_arena *arena, const tazza_train_options *given, tz_settings *out,
                              tazza_error *err);
/* For the step that follows so many. */
double tz_learning_rate(const tz_settings *settings, int64_t steps);
/* How many tensors of its own the optimiser keeps for each weight, and PyTorch's names for them. */
int tz_moment_count(const tz_settings *settings);
const char *tz_moment_name(const tz_settings *settings, int moment);

#endif
