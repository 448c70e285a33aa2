#ifndef TZ_OPS_GRADIENT_LIST_H
#define TZ_OPS_GRADIENT_LIST_H

#define TZ_GRADIENT_OPS(X) X(stop_gradient) X(sum_to)

#endif
