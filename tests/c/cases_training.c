/* Gradients, and layers whose weights change. */
#include <math.h>
#include <string.h>

#include "cases.h"

typedef struct layer {
    window window;
    int batch, groups, channels, filters; /* of all groups */
    double terms;                         /* about how many pixels the batch has */
} layer;

static layer square_layer(dice *d) {
    const int most = roll(d, 0, 3) ? 10 : 30, wide = most == 10 && roll(d, 0, 5) == 0;
    return (layer){draw_window(d, 2, most / 2, most, 3, 1, false),
                   roll(d, 3, 5),
                   1,
                   wide ? roll(d, 120, 200) : roll(d, 16, 35),
                   wide ? roll(d, 120, 200) : roll(d, 16, 35),
                   2.0 * most * most};
}

static layer tiny_layer(dice *d) {
    const int most = roll(d, 0, 3) ? 40 : 150;
    return (layer){draw_window(d, 2, 1, 3, 3, 0, roll(d, 0, 3) == 0),
                   roll(d, 1, most == 40 && roll(d, 0, 1) ? 140 : 9),
                   1,
                   roll(d, 16, most),
                   roll(d, 16, most),
                   100};
}

static layer depthwise_layer(dice *d) {
    const int kernel = roll(d, 0, 2) ? 2 * roll(d, 1, 2) + 1 : 0, rank = roll(d, 1, 2);
    const int channels = 1 + positive_up_to(d, 50);
    return (layer){draw_window(d, rank, 1, 30, kernel, kernel ? roll(d, 1, 2) : 0, !kernel),
                   roll(d, 1, 4),
                   channels,
                   channels,
                   channels,
                   rank == 1 ? 40 : 500};
}

static layer any_layer(dice *d) {
    const int kind = roll(d, 0, 11), rank = roll(d, 1, 3);
    if (kind == 10) return tiny_layer(d);
    if (kind == 11) /* with padding that is wider than the window */
        return (layer){{"6,9", "11,13", "3,3", "1,1", "pads=[4,3,3,3]"},
                       3,
                       roll(d, 0, 1) ? 17 : 1,
                       17,
                       17,
                       400};
    if (kind < 2) return square_layer(d);
    if (kind < 4) return depthwise_layer(d);
    if (kind == 4) /* so large that it is cut into bands and parts */
        return (layer){draw_window(d, 2, 40, 70, 0, 0, roll(d, 0, 1)),
                       roll(d, 1, 2),
                       1,
                       roll(d, 1, 5),
                       roll(d, 1, 9),
                       2000};
    const int groups = roll(d, 0, 2) ? 1 : roll(d, 2, 3), deep = kind == 5;
    return (layer){draw_window(d, rank, 1, deep ? 3 : 40 / (rank * rank) + 2, roll(d, 0, 5) == 0, 0,
                               roll(d, 0, 1)),
                   roll(d, 0, 19) ? roll(d, 1, 5) : 0,
                   groups,
                   groups * (deep ? roll(d, 70, 200) : roll(d, 1, 20)),
                   groups * (deep ? roll(d, 100, 150) : roll(d, 1, 20)),
                   50};
}

static const char *image_of(dice *d, const layer *l) {
    return TEXT("%d,%d,%s", l->batch, l->channels, l->window.input);
}

static const char *result_of(dice *d, const layer *l) {
    return TEXT("%d,%d,%s", l->batch, l->filters, l->window.output);
}

static const char *filters_of(dice *d, const layer *l) {
    return TEXT("%d,%d,%s", l->filters, l->channels / l->groups, l->window.kernel);
}

/* An input, scaled so that sums of so many terms stay near 1. */
static const char *scaled(dice *d, const char *name, const char *shape, double terms) {
    return TEXT("%s0 = float32[%s]; %s = Mul(%s0,%.6f);", name, shape, name, name, 1 / sqrt(terms));
}

const char *changing_conv_case(dice *d) {
    const layer l = roll(d, 0, 2) == 0 ? square_layer(d)
                    : roll(d, 0, 1)    ? tiny_layer(d)
                                       : depthwise_layer(d);
    return TEXT("x = float32[%s]; %s b = float32[%d]; h = Conv(x,v,%s) group=%d %s; %s > y",
                image_of(d, &l), scaled(d, "v", filters_of(d, &l), 9.0 * l.channels / l.groups),
                l.filters, PICK(d, "b", "_"), l.groups, l.window.attributes,
                draw_epilogue(d, result_of(d, &l), TEXT("%d,%s", l.filters, l.window.ones)));
}

const char *input_gradient_case(dice *d) {
    const layer l = any_layer(d);
    const char *operands = TEXT("g = float32[%s]; %s", result_of(d, &l),
                                scaled(d, "v", filters_of(d, &l), 9.0 * l.filters / l.groups));
    if (roll(d, 0, 4) == 0)
        return TEXT("%s b = float32[%d]; h = ConvTranspose(g,v,%s) group=%d %s; y = Relu(h); > y",
                    operands, l.channels, PICK(d, "b", "_"), l.groups, l.window.attributes);
    return TEXT("%s h = tazza.ConvGradInput(g,v,{%s}) group=%d %s; %s > y", operands,
                image_of(d, &l), l.groups, l.window.attributes,
                draw_epilogue(d, image_of(d, &l), TEXT("%d,%s", l.channels, l.window.ones)));
}

const char *weight_gradient_case(dice *d) {
    const layer l = any_layer(d);
    return TEXT("x = float32[%s]; %s y = tazza.ConvGradWeight(g,x,{%s}) group=%d %s; > y",
                image_of(d, &l), scaled(d, "g", result_of(d, &l), l.terms), filters_of(d, &l),
                l.groups, l.window.attributes);
}

/* Rounding makes ties. */
const char *unpool_case(dice *d) {
    const window w = draw_window(d, roll(d, 1, 2), 4, roll(d, 0, 3) ? 20 : 70, 0, 0, roll(d, 0, 1));
    const char *shape =
        TEXT("%d,%d,%s", roll(d, 0, 19) ? roll(d, 1, 3) : 0, size_up_to(d, 36), w.input);
    const char *attributes = TEXT("%s ceil_mode=%d", w.attributes, roll(d, 0, 1));
    return TEXT(
        "a = float32[%s]; x = %s(a); p = MaxPool(x) %s; q = AveragePool(a) %s; g = Sin(q); "
        "h = %s %s; y = %s; > y",
        shape, PICK(d, "Round", "Identity"), attributes, TEXT("%s count_include_pad=1", attributes),
        PICK(d, "tazza.MaxPoolGrad(g,x,p)", "tazza.MaxPoolGrad(g,x,p) ties=all",
             TEXT("tazza.AveragePoolGrad(g,{%s}) count_include_pad=%d", shape, roll(d, 0, 1))),
        attributes, PICK(d, "Identity(h)", "Add(h,a)", "Mul(a,h)"));
}

static const char *batch_of(dice *d, int channels, const char **ones) {
    const int rank = roll(d, 0, 2);
    *ones = TEXT("%d%s", channels, rank == 2 ? ",1,1" : rank ? ",1" : "");
    return rank == 2 ? TEXT("%d,%d,%d,%d", roll(d, 2, 4), channels, roll(d, 2, 30), roll(d, 2, 30))
           : rank    ? TEXT("%d,%d,%d", roll(d, 2, 4), channels, roll(d, 4, 300))
                     : TEXT("%d,%d", roll(d, 8, 300), channels);
}

static const char *statistics(dice *d, const char *shape, int channels) {
    return TEXT("a = float32[%s]; x = Add(a,%s); s = float32[%d]; m = float32[%d]; v0 = "
                "float32[%d]; v = Exp(v0);",
                shape, PICK(d, "0.0", "5.0"), channels, channels, channels);
}

const char *batch_norm_case(dice *d) {
    const int channels = positive_up_to(d, 70);
    const char *ones = NULL, *shape = batch_of(d, channels, &ones);
    return TEXT("%s h,i,j = BatchNormalization(x,s,m,m,v) training_mode=1 momentum=0.7; %s > y,i,j",
                statistics(d, shape, channels), draw_epilogue(d, shape, ones));
}

const char *batch_norm_gradient_case(dice *d) {
    const int channels = positive_up_to(d, 70);
    const char *ones = NULL, *shape = batch_of(d, channels, &ones);
    return TEXT("%s %s y,i,j = tazza.BatchNormGrad(g,x,s,m,v) training_mode=%d; > %s",
                statistics(d, shape, channels), scaled(d, "g", shape, 100), roll(d, 0, 1),
                PICK(d, "y,i,j", "y,i,j", "y", "i,j"));
}

const char *layer_norm_gradient_case(dice *d) {
    const char *row =
        roll(d, 0, 2) ? TEXT("%d", 4 + size_up_to(d, 400)) : TEXT("3,%d", roll(d, 2, 20));
    const char *shape = TEXT("%d,%d,%s", roll(d, 1, 3), size_up_to(d, 70), row);
    return TEXT("a = float32[%s]; x = Add(a,%s); s = float32[%s]; %s y,i,j = "
                "tazza.LayerNormGrad(g,x,s) centred=%d; > %s",
                shape, PICK(d, "0.0", "5.0"), row, scaled(d, "g", shape, 10), roll(d, 0, 1),
                PICK(d, "y,i,j", "y,i,j", "y", "i,j"));
}

/* The slope has the shape of the result, and depends on it. */
const char *attention_gradient_case(dice *d) {
    const char *forward = attention_case(d), *call = strstr(forward, "tazza.Attend(");
    const char *operands = strchr(call, '('), *attributes = strchr(call, ')');
    const int commas = (int)(attributes - operands) / 2 - 1;
    return TEXT(
        "%.*s n = IsNaN(y); g = Where(n,1.0,y); d0,d1,d2 = tazza.AttendGrad%.*s%s,g%.*s > %s",
        (int)(strchr(call, '>') - forward), forward, (int)(attributes - operands), operands,
        &",_,_"[2 * (commas - 2)], (int)(strchr(call, '>') - attributes), attributes,
        PICK(d, "d0,d1,d2", "d0,d1,d2", "d1", "d0,d2"));
}

const char *dropout_mask_case(dice *d) {
    return TEXT("x = float32[%d,%d]; T = bool[]:1; y,m = Dropout(x,%s,T) seed=%d; > %s",
                roll(d, 1, 40), size_up_to(d, 200), PICK(d, "0.1", "0.0", "0.9", "_"),
                roll(d, 0, 1000), PICK(d, "y", "y,m"));
}

const char *summing_scatter_case(dice *d) {
    const int rows = roll(d, 4, 600), width = positive_up_to(d, 200), count = size_up_to(d, 50);
    return TEXT("%s I = int64[%d,1]:%d,0,-1,%d,0; u = float32[%d,%d]; y = ScatterND(x,I,u) "
                "reduction=add; > y",
                PICK(d, TEXT("x = float32[%d,%d];", rows, width),
                     TEXT("x = Expand(0.0,{%d,%d});", rows, width),
                     TEXT("z = float32[1]; x = Expand(z,{%d,%d});", rows, width)),
                count, rows / 2, rows / 3, count, width);
}
