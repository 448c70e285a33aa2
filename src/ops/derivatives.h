/* The words in which gradients are written. */
#ifndef TZ_OPS_DERIVATIVES_H
#define TZ_OPS_DERIVATIVES_H

#include "graph/gradient.h"
#include "ops/nn/compose.h"

/* The attribute of an operator that picks an extreme. Equal ones share its gradient by default. */
#define TZ_TIES "ties?: string (share|all)"

/* ---- Arithmetic ---- */

tz_value *tz_scalar_like(tz_grad *g, const tz_value *x, double number);
/* `op` may have attributes. */
tz_value *tz_unary(tz_grad *g, const char *op, tz_value *x);
tz_value *tz_binary(tz_grad *g, const char *op, tz_value *x, tz_value *y);
/* The same, with a number of the type of `x`. */
tz_value *tz_with(tz_grad *g, const char *op, tz_value *x, double number);
/* NULL on either side is zero. */
tz_value *tz_where(tz_grad *g, tz_value *condition, tz_value *x, tz_value *y);

#define tz_add(g, x, y) tz_binary(g, "Add", x, y)
#define tz_sub(g, x, y) tz_binary(g, "Sub", x, y)
#define tz_mul(g, x, y) tz_binary(g, "Mul", x, y)
#define tz_div(g, x, y) tz_binary(g, "Div", x, y)

tz_value *tz_square(tz_grad *g, tz_value *x);
tz_value *tz_one_minus(tz_grad *g, tz_value *x);
/* x / y, but zero where y is. */
tz_value *tz_div_or_zero(tz_grad *g, tz_value *x, tz_value *y);

/* ---- Shapes. A set of axes has a bit for each. ---- */

static inline uint32_t tz_axes_between(int begin, int end) { return (1U << end) - (1U << begin); }

tz_value *tz_emit_axes(tz_builder *b, uint32_t axes);
/* Keeps the axes, with a size of 1. With none it does nothing. */
tz_value *tz_reduce(tz_grad *g, const char *op, tz_value *x, uint32_t axes);
/* The sizes of some of the axes of `x`, or of all, whose number then need not be known. */
tz_value *tz_sizes_of(tz_grad *g, tz_value *x, uint32_t axes);
tz_value *tz_shape_of(tz_grad *g, tz_value *x);
/* The product of those sizes, as a scalar of the given type. */
tz_value *tz_count_of(tz_grad *g, tz_value *x, uint32_t axes, tazza_dtype dtype);
/* The product of the sizes of a range of axes; and one entry of a list. Each is a list of one. */
tz_value *tz_size_between(tz_grad *g, tz_value *x, int begin, int end);
tz_value *tz_entry_of(tz_grad *g, tz_value *list, int index);

/* Each gives `x` the shape of `like`. */
tz_value *tz_reshaped(tz_grad *g, tz_value *x, tz_value *like);
tz_value *tz_spread(tz_grad *g, tz_value *x, tz_value *like);
/* Undoes a broadcast. `shape` is that of `x`, as the forward graph knows it. */
tz_value *tz_summed(tz_grad *g, tz_value *x, const tz_fact *shape, tz_value *like);
tz_value *tz_zeros_like(tz_grad *g, tz_value *like);
/* The sum of the parts, each in its place among zeros. It reorders and empties them. */
tz_value *tz_joined(tz_grad *g, tz_part *parts, size_t count, tz_value *like);

/* ---- The node ---- */

/* Adds to the gradient of an input, if it wants one. */
void tz_grad_add(tz_grad *g, int input, tz_value *d);
/* The same for an input that was broadcast; `d` has the shape of output 0. */
void tz_grad_sum(tz_grad *g, int input, tz_value *d);
/* Takes the gradient of output 0 from `same`, which computes it from the inputs in another way. */
void tz_grad_as(tz_grad *g, tz_value *same);
/* Adds slices of `d` to those of the gradient of `x` that Gather would pick. */
void tz_grad_scatter(tz_grad *g, tz_value *x, int axis, tz_value *indices, tz_value *d);
/* An optional output, which the node is given if it lacks it. */
tz_value *tz_grad_output(tz_grad *g, int output);
/* Infers the node again after it was given more outputs. Its first `old` keep their facts. */
void tz_grad_reinfer(tz_grad *g, int old);
/* The node's operator and attributes on other inputs. */
tz_value *tz_grad_again(tz_grad *g, tz_inputs inputs);

/* ---- Whole gradients ---- */

/* Output 0 is the elements of input 0 in the same order. */
void tz_gradient_of_view(tz_grad *g);
/* For any operator whose output 0 copies elements of the inputs in `moved`, or is zero, as the
 * other inputs decide. It is general but slow: it moves the elements' numbers, and scatters. */
void tz_gradient_of_move(tz_grad *g, uint32_t moved);

/* Defines ID_gradient for a function of one element, from a formula in x, y and dy. */
#define TZ_SLOPE(id, formula)                                     \
    static void id##_gradient(tz_grad *g) {                       \
        tz_value *x = g->in[0], *y = g->out[0], *dy = g->dout[0]; \
        (void)x, (void)y;                                         \
        tz_grad_add(g, 0, formula);                               \
    }

#endif
