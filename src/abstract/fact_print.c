/* Abstract values as text. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "abstract/fact.h"
#include "abstract/printer.h"

enum { SHOWN_ELEMENTS = 16 };

static void put_string(tz_printer *to, tazza_string string) {
    tz_put(to, "\"");
    for (size_t i = 0; i < string.size; i++) {
        unsigned char c = (unsigned char)string.data[i];
        if (c < ' ')
            tz_print(to, "\\x%02x", c);
        else
            tz_print(to, "%s%c", c == '"' || c == '\\' ? "\\" : "", c);
    }
    tz_put(to, "\"");
}

/* The shortest text that reads back the same, with a point whatever the locale. */
static void put_float(tz_printer *to, double value, bool single) {
    char text[40];
    for (int digits = 6; digits <= 17; digits++) {
        (void)snprintf(text, sizeof text, "%.*g", digits, value);
        if (single ? strtof(text, NULL) == (float)value : strtod(text, NULL) == value) break;
    }
    size_t whole = strspn(text, "-0123456789");
    size_t point = isfinite(value) ? strcspn(text + whole, "0123456789e") : 0;
    tz_print(to, "%.*s%s%s", (int)whole, text, point ? "." : "", text + whole + point);
}

static void put_element(tz_printer *to, const tz_fact *fact, int64_t i) {
    const tz_data *value = fact->value;
    if (!value) {
        tz_put_dim(to, fact->elements[i]);
        return;
    }
    bool single = value->dtype != TAZZA_FLOAT64 && value->dtype != TAZZA_COMPLEX128;
    tazza_dtype part = single ? TAZZA_FLOAT32 : TAZZA_FLOAT64;
    switch (tz_dtype(value->dtype)->class_) {
    case TZ_CLASS_STRING: put_string(to, tz_strings(value)[i]); break;
    case TZ_CLASS_BOOL: tz_put(to, tz_get_i64(value, i) ? "true" : "false"); break;
    case TZ_CLASS_SIGNED: tz_print(to, "%" PRId64, tz_get_i64(value, i)); break;
    case TZ_CLASS_UNSIGNED: tz_print(to, "%" PRIu64, (uint64_t)tz_get_i64(value, i)); break;
    case TZ_CLASS_COMPLEX:
        put_float(to, tz_load_f64(part, value->data, 2 * i), single);
        tz_put(to, signbit(tz_load_f64(part, value->data, 2 * i + 1)) ? "" : "+");
        put_float(to, tz_load_f64(part, value->data, 2 * i + 1), single);
        tz_put(to, "j");
        break;
    default: put_float(to, tz_get_f64(value, i), single);
    }
}

static void put_leaf(tz_printer *to, const tz_fact *fact, unsigned views) {
    bool tensor = fact->kind == TZ_FACT_TENSOR;
    if (views & TZ_VIEW_TYPE) tz_put(to, fact->dtype ? tazza_dtype_name(fact->dtype) : "?");
    if (!tensor && views == TZ_VIEW_SHAPE) tz_put(to, "()");
    if (tensor && (views & TZ_VIEW_SHAPE)) {
        tz_put(to, fact->rank == TZ_UNKNOWN ? "[..." : "[");
        for (int axis = 0; axis < fact->rank; axis++) {
            tz_put(to, axis ? "," : "");
            tz_put_dim(to, fact->dims[axis]);
        }
        tz_put(to, "]");
    }
    if (!(views & TZ_VIEW_VALUE) || !(fact->value || fact->elements)) return;
    int64_t count = tz_fact_count(fact);
    tz_put(to, tensor ? "={" : "=");
    for (int64_t i = 0; i < tz_min(count, SHOWN_ELEMENTS); i++) {
        tz_put(to, i ? "," : "");
        put_element(to, fact, i);
    }
    tz_put(to, count > SHOWN_ELEMENTS ? ",..." : "");
    tz_put(to, tensor ? "}" : "");
}

static void put_fact(tz_printer *to, const tz_fact *fact, unsigned views);

static void put_items(tz_printer *to, const tz_fact *fact, unsigned views, const char *between) {
    for (int64_t i = 0, count = tz_fact_item_count(fact); i < count; i++) {
        if (i) tz_put(to, fact->kind == TZ_FACT_MAP && i % 2 ? ": " : between);
        put_fact(to, fact->items[i], views);
    }
    if (fact->length == TZ_UNKNOWN) tz_put(to, ", ...");
}

static void put_fact(tz_printer *to, const tz_fact *fact, unsigned views) {
    static const char *const names[] = {
        [TZ_FACT_ANY] = "any",           [TZ_FACT_NEVER] = "never",
        [TZ_FACT_NONE] = "none",         [TZ_FACT_TUPLE] = "tuple",
        [TZ_FACT_LIST] = "list",         [TZ_FACT_MAP] = "map",
        [TZ_FACT_OPTIONAL] = "optional", [TZ_FACT_REFERENCE] = "reference",
        [TZ_FACT_FUNCTION] = "function"};
    if (fact->kind == TZ_FACT_TENSOR || fact->kind == TZ_FACT_SCALAR) {
        put_leaf(to, fact, views);
    } else if (fact->kind == TZ_FACT_FUNCTION && !fact->name) {
        put_items(to, fact, views, " | ");
    } else {
        tz_put(to, names[fact->kind]);
        if (fact->name) tz_print(to, " %s", fact->name);
        if (fact->kind == TZ_FACT_ANY || fact->kind == TZ_FACT_NEVER || fact->kind == TZ_FACT_NONE)
            return;
        tz_put(to, "(");
        put_items(to, fact, views, ", ");
        tz_put(to, ")");
    }
}

size_t tz_fact_print(const tz_fact *fact, unsigned views, char *buffer, size_t capacity) {
    tz_printer to = {buffer, capacity, 0};
    put_fact(&to, fact, views);
    return to.size;
}

tz_label tz_show(const tz_fact *fact) {
    char text[sizeof(tz_label) + 1];
    tz_fact_print(fact ? fact : &tz_fact_none, TZ_VIEW_TYPE | TZ_VIEW_SHAPE, text, sizeof text);
    tz_label label = {""};
    tz_label_add(&label, "%s", text);
    return label;
}
