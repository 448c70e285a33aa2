/* Layers that are run together. The images are small, so these need a small TAZZA_L2_SIZE. */
#include "cases.h"

/* A net that grows by a layer at a time. Its latest image is named by `layers`. */
typedef struct net {
    dice *dice;
    tz_text text;
    int layers, batch, channels, size[2];
} net;

static net start(dice *d, int channels, int least, int most) {
    net n = {d, {.arena = d->arena}, .batch = roll(d, 1, 3), .channels = channels};
    n.size[0] = roll(d, least, most);
    n.size[1] = roll(d, 0, 19) ? roll(d, least, most) : 1;
    tz_text_add(&n.text, "i0 = float32[%d,%d,%d,%d];", n.batch, channels, n.size[0], n.size[1]);
    return n;
}

/* The attributes of a window, to which it moves the net's size. Pads are below `pad_limit`. */
static const char *slide(net *n, int kernel, int most_stride, int most_dilation, int pad_limit) {
    dice *d = n->dice;
    int strides[2], dilations[2], before[2], after[2];
    for (int axis = 0; axis < 2; axis++) {
        strides[axis] = roll(d, 0, 1) ? 1 : roll(d, 1, most_stride);
        dilations[axis] = n->size[axis] > 2 * kernel ? roll(d, 1, most_dilation) : 1;
        const int reach = (kernel - 1) * dilations[axis] + 1;
        const bool is_short = n->size[axis] < reach;
        before[axis] = is_short ? kernel / 2 : roll(d, 0, pad_limit - 1);
        after[axis] = is_short ? kernel / 2 : roll(d, 0, pad_limit - 1);
        n->size[axis] = (n->size[axis] + before[axis] + after[axis] - reach) / strides[axis] + 1;
    }
    return TEXT("kernel_shape=[%d,%d] strides=[%d,%d] dilations=[%d,%d] pads=[%d,%d,%d,%d]", kernel,
                kernel, strides[0], strides[1], dilations[0], dilations[1], before[0], before[1],
                after[0], after[1]);
}

static void add_layer(net *n, const char *op, const char *others, const char *attributes) {
    tz_text_add(&n->text, " i%d = %s(i%d%s) %s;", n->layers + 1, op, n->layers, others, attributes);
    n->layers++;
}

/* No filters means one for each channel. */
static void add_conv(net *n, int filters, int kernel, const char *attributes) {
    dice *d = n->dice;
    const int groups = filters ? 1 : n->channels, depth = n->channels / groups, id = n->layers;
    if (filters) n->channels = filters;
    tz_text_add(&n->text, " w%d = float32[%d,%d,%d,%d]:; b%d = float32[%d]:;", id, n->channels,
                depth, kernel, kernel, id, n->channels);
    add_layer(n, "Conv", TEXT(",w%d,b%d", id, id), TEXT("group=%d %s", groups, attributes));
    const char *activation = PICK(d, "Relu", "Relu", "HardSwish", "Tanh", "Identity");
    add_layer(n, d->bfloat16 ? "Relu" : activation, "", "");
}

static void add_window(net *n, int filters, int kernel) {
    add_conv(n, filters, kernel, slide(n, kernel, 2, 2, kernel + 2 * (roll(n->dice, 0, 5) == 0)));
}

static void add_pool(net *n) {
    const int kernel = roll(n->dice, 2, 3);
    add_layer(n, PICK(n->dice, "MaxPool", "MaxPool", "AveragePool"), "",
              slide(n, kernel, 3, 1, kernel));
}

static const char *finish(net *n, const char *other_outputs) {
    dice *d = n->dice;
    return TEXT("%s h = Identity(i%d); %s > y%s", n->text.data, n->layers,
                draw_epilogue(d, TEXT("%d,%d,%d,%d", n->batch, n->channels, n->size[0], n->size[1]),
                              TEXT("%d,1,1", n->channels)),
                other_outputs);
}

const char *long_chain_case(dice *d) {
    const int kind = roll(d, 0, 3);
    net n = start(d, kind ? roll(d, 1, 4) : roll(d, 16, 18), 30, 44);
    if (kind)
        add_window(&n, roll(d, 12, 20), roll(d, 1, 3));
    else /* by Winograd's method */
        add_conv(&n, roll(d, 16, 20), 3, slide(&n, 3, 1, 1, 3));
    if (kind == 3) add_conv(&n, roll(d, 14, 36), 1, "");
    if (kind >= 2) add_window(&n, 0, roll(d, 2, 5));
    if (kind >= 2 && roll(d, 0, 1)) add_conv(&n, roll(d, 4, 20), 1, "");
    if (kind < 2 || roll(d, 0, 1)) add_pool(&n);
    return finish(&n, PICK(d, "", "", "", "", "", ",i2"));
}

/* Each depthwise filter has one tap, a power of two, so rounding its results changes nothing. */
static const char *paired_projection_case(dice *d) {
    net n = start(d, 2 * roll(d, 7, 30) + (roll(d, 0, 5) == 0), 4, 30);
    tz_text_add(&n.text, " K = float32[%d,1,3,3]:2,0,0,0,0,0,0,0,0,0,-1,0,0,0,0,0,0,0,0,0;",
                n.channels);
    add_layer(&n, "Conv", ",K",
              TEXT("group=%d %s", n.channels, slide(&n, 3, 2, 1, roll(d, 0, 3) ? 2 : 3)));
    add_layer(&n, PICK(d, "Relu", "Identity", "Identity", "Abs"), "", "");
    add_conv(&n, roll(d, 20, 70), 1, slide(&n, 1, 2, 1, roll(d, 0, 5) ? 1 : 2));
    return finish(&n, "");
}

/* Only the first layer rounds its image, which is drawn so that this changes nothing. */
const char *paired_chain_case(dice *d) {
    if (roll(d, 0, 1)) return paired_projection_case(d);
    net n = start(d, roll(d, 0, 1) ? roll(d, 3, 8) : roll(d, 17, 40), 20, 30);
    const bool is_stem = n.channels <= 8;
    add_window(&n, roll(d, 30, 70), is_stem ? 3 : 1);
    if (roll(d, 0, 1))
        add_window(&n, 0, 3);
    else
        add_pool(&n);
    return finish(&n, "");
}

const char *excitation_case(dice *d) {
    net n = start(d, roll(d, 2, 20), 1, 30);
    if (roll(d, 0, 1)) add_conv(&n, roll(d, 2, 40), 1, "");
    add_window(&n, 0, 3);
    const char *image = TEXT("i%d", n.layers);
    tz_text_add(&n.text, " z = %s; s = Sigmoid(z);",
                PICK(d, TEXT("GlobalAveragePool(%s)", image),
                     TEXT("ReduceMean(%s,{2,3}) keepdims=0", image)));
    tz_text_add(&n.text, " g = Reshape(s,{%d,%d,1,1});", n.batch, n.channels);
    add_layer(&n, "Mul", ",g", "");
    add_conv(&n, roll(d, 1, 70), 1, "");
    return finish(&n, ",z");
}

/* In bfloat16 the gates are signs, so that their products need no rounding. */
const char *gated_case(dice *d) {
    const bool deep = roll(d, 0, 3) == 0;
    net n = start(d, deep ? roll(d, 96, 300) : roll(d, 2, 70), deep ? 1 : 3, deep ? 5 : 9);
    tz_text_add(&n.text, " s = float32[%d,%d,1,1]; g = %s(s);", roll(d, 0, 2) ? n.batch : 1,
                n.channels, d->bfloat16 ? "Sign" : "Sigmoid");
    add_layer(&n, "Mul", ",g", "");
    add_conv(&n, deep ? roll(d, 96, 140) : roll(d, 1, 70), 1, slide(&n, 1, 2, 1, 1));
    return finish(&n, "");
}

/* The sum may be written over the shortcut, unless something else reads that. */
const char *residual_case(dice *d) {
    const int kernel = roll(d, 0, 2) ? 1 : 3, filters = kernel == 3 ? 17 : positive_up_to(d, 70);
    net n = start(d, kernel == 3 ? 16 : positive_up_to(d, 100), 9, 14);
    const char *pads = kernel == 3 ? "pads=[1,1,1,1]" : "";
    const int first_channels = n.channels;
    add_conv(&n, filters, 1, "");
    const bool chained = roll(d, 0, 4) == 0;
    return TEXT("%s w = float32[%d,%d,%d,%d]:; h = Conv(%s,w) %s; t = Add(h,i2); %s "
                "v = MaxPool(u) kernel_shape=[1,1]; %s > y",
                n.text.data, filters, chained ? filters : first_channels, kernel, kernel,
                chained ? "i2" : "i0", pads,
                PICK(d, "u = Relu(t);", "u = Gelu(t);", "u = Mul(t,i2);", "u = Add(t,i2);"),
                PICK(d, "y = Neg(v);", "y = Neg(v);", "y = Sub(v,i2);"));
}
