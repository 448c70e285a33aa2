/* What else training nets are made of. */
#include "formats/caffe2/formula.h"

static void rms_prop(tz_c2_context *c) {
    enum { GRADIENT, SQUARES, VELOCITY, RATE };
    const float decay = tz_c2_float(c, "decay", 0.9F);
    tz_value *g = c->in[GRADIENT], *shape = tz_c2_unary(c, "Shape", g);
    tz_value *squares = tz_c2_blend(c, tz_c2_input_as(c, SQUARES, shape), decay,
                                    tz_c2_binary(c, "Mul", g, g), 1 - decay);
    tz_value *root =
        tz_c2_unary(c, "Sqrt", tz_c2_with(c, "Add", squares, tz_c2_float(c, "epsilon", 1e-5F)));
    tz_value *push = tz_c2_binary(c, "Mul", g, tz_c2_only_element(c, RATE));
    c->out[0] = tz_c2_blend(c, tz_c2_input_as(c, VELOCITY, shape), tz_c2_float(c, "momentum", 0),
                            tz_c2_binary(c, "Div", push, root), 1);
    c->out[1] = tz_c2_reshape(c, squares, tz_c2_unary(c, "Shape", c->in[SQUARES]));
    c->out[2] = tz_c2_reshape(c, c->out[0], tz_c2_unary(c, "Shape", c->in[VELOCITY]));
}

static void lars(tz_c2_context *c) {
    enum { PARAMETER, GRADIENT, DECAY, TRUST, MOST };
    tz_value *size = tz_c2_unary(c, "ReduceL2 keepdims=0", c->in[PARAMETER]);
    tz_value *change = tz_c2_unary(c, "ReduceL2 keepdims=0", c->in[GRADIENT]);
    change =
        tz_c2_binary(c, "Add", tz_c2_binary(c, "Div", change, size), tz_c2_only_element(c, DECAY));
    tz_value *factor = tz_c2_binary(c, "Div", tz_c2_only_element(c, TRUST),
                                    tz_c2_with(c, "Add", change, tz_c2_float(c, "offset", 0.5F)));
    factor = tz_c2_where(c, tz_c2_with(c, "Greater", size, 0), factor, tz_c2_scalar(c, size, 1));
    factor = tz_c2_binary(c, "Min", factor, tz_c2_only_element(c, MOST));
    c->out[0] = tz_c2_pad_rank(c, tz_c2_with(c, "Max", factor, tz_c2_float(c, "lr_min", 0.02F)), 1);
}

static void unsorted_segment_mean(tz_c2_context *c) {
    tz_c2_schema_find("UnsortedSegmentSum")->translate(c);
    tz_value *sums = c->out[0], *ids = c->in[1];
    if (tz_c2_failed(c)) return;
    tz_value *counts = tz_emit(c->b,
                               TZ_IN(tz_c2_fill(c, tz_c2_size(c, sums, 0), TAZZA_FLOAT32, 0), ids,
                                     tz_c2_fill(c, tz_c2_size(c, ids, 0), TAZZA_FLOAT32, 1)),
                               "ScatterElements reduction=add");
    counts = tz_c2_pad_rank(c, tz_c2_with(c, "Max", counts, 1), tz_c2_rank(sums));
    c->out[0] = tz_c2_binary(c, "Div", sums, counts);
}

static void unique(tz_c2_context *c) {
    if (!tz_c2_expect_rank(c, 0, 1, 1)) return;
    tz_value **results = tz_emit_many(c->b, 3, TZ_IN(c->in[0]), "Unique");
    c->out[0] = results[0];
    c->out[1] = tz_c2_cast(c, results[2], TAZZA_INT32);
}

static void copy(tz_c2_context *c) { tz_c2_schema_find("Copy")->translate(c); }

static void nothing(tz_c2_context *c) { (void)c; }

static const tz_c2_schema schemas[] = {
    {
        .name = "RmsProp",
        .signature = "(grad: T, squares: T, velocity: T, lr: T) -> (step: T, new_squares: T, "
                     "new_velocity: T); T: float32",
        .in_place = "0>0 1>1 2>2",
        .doc = "Moves the squares towards grad * grad. The new velocity, and the step, is momentum "
               "* velocity + lr * grad / sqrt(new_squares + epsilon).",
        .operands = "lr: the learning rate, one number\n",
        .arguments = "decay: float = 0.9: the weight of the old squares\n"
                     "momentum: float = 0\nepsilon: float = 1e-5\n",
        .example = "grad = float32([2])\nvelocity = float32([4])\nlr = float32([0.5])\n"
                   "squares = float32([4])\n"
                   "step, squares, velocity = RmsProp(grad, squares, velocity, lr, momentum=0.5)\n"
                   "step == float32([2.5])\n",
        .translate = rms_prop,
        .updates = true,
    },
    {
        .name = "Lars",
        .signature = "(param: T, grad: T, decay: T, trust: T, most: T) -> (factor: T); T: float32",
        .doc = "A layer's own factor for the learning rate: trust / (|grad| / |param| + decay + "
               "offset), or 1 if the parameter is all zeros; kept from lr_min to most.",
        .operands = "decay, trust, most: one number each\nfactor: a vector of one element\n",
        .arguments = "offset: float = 0.5\nlr_min: float = 0.02\n",
        .example = "param = float32([3, 4])\n"
                   "grad = float32([0, 2.5])\n"
                   "one = float32([1])\n"
                   "factor = Lars(param, grad, one, one, one)\n"
                   "factor == float32([0.5])\n",
        .translate = lars,
    },
    {
        .name = "UnsortedSegmentMean",
        .signature = "(data: float32, ids: int32) -> (Y: float32)",
        .doc = "UnsortedSegmentSum, divided by how many rows have each id.",
        .example = "data = float32([1, 2, 6])\n"
                   "ids = int32([2, 0, 2])\n"
                   "Y = UnsortedSegmentMean(data, ids)\n"
                   "Y == float32([2, 0, 3.5])\n",
        .translate = unsorted_segment_mean,
    },
    {
        .name = "Unique",
        .signature = "(indices: T) -> (unique: T, ids?: int32); T: index",
        .doc = "The distinct elements of a vector, in rising order.",
        .operands = "ids: for each index, its position among them\n",
        .example = "indices = int64([7, 3, 7])\n"
                   "distinct, ids = Unique(indices)\n"
                   "distinct == int64([3, 7])\n"
                   "ids == int32([1, 0, 1])\n",
        .translate = unique,
    },
    {
        .name = "CopyOnDeviceLike",
        .signature = "(X: T, like: any) -> (Y: T); T: any",
        .doc = "A copy of a tensor, on the device of another.",
        .example = "X = int32([1, 2])\nY = CopyOnDeviceLike(X, X)\nY == X\n",
        .translate = copy,
        .any_rank = true,
    },
    {
        .name = "CopyFromCPUInput",
        .signature = "(X: T) -> (Y: T); T: any",
        .doc = "A copy of a tensor that is in the CPU's memory.",
        .example = "X = int32([1, 2])\nY = CopyFromCPUInput(X)\nY == X\n",
        .translate = copy,
        .any_rank = true,
    },
    {
        .name = "ZeroGradient",
        .signature = "(X: any) -> ()",
        .doc = "Does nothing. Caffe2 needs it on an output that gets no gradient, where Tazza "
               "takes zeros anyway.",
        .example = "X = float32([1])\n() = ZeroGradient(X)\n",
        .translate = nothing,
        .any_rank = true,
    },
    {
        .name = "Checkpoint",
        .signature = "(iteration: int64, blobs?...: value) -> ()",
        .doc = "Saves the iteration and the blobs, whenever it is a multiple of `every`.",
        .arguments = "db: string: as for Save; the iteration replaces a %d, or one like %05d\n"
                     "db_type: string: minidb\n"
                     "every: int = 1\n",
        .example = "count = int64([20])\n"
                   "X = float32([1, 2])\n"
                   "() = Checkpoint(count, X, db='at_%03d.minidb', db_type='minidb', every=10)\n"
                   "Y = Load(db='at_020.minidb', db_type='minidb', source_blob_names=['X'])\n"
                   "Y == float32([1, 2])\n",
    },
};

TZ_C2_FAMILY(training, "Other operators for training", schemas);
