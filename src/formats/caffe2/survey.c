#include "formats/caffe2/survey.h"

#include <string.h>

#include "formats/caffe2/translate.h"

static tz_c2_usage *usage_of(tz_c2_survey *s, const char *name) {
    tz_c2_usage *usage = tz_table_get(&s->by_name, name, strlen(name));
    if (usage) return usage;
    usage = TZ_NEW(s->by_name.arena, tz_c2_usage, 1);
    usage->name = name;
    tz_table_put(&s->by_name, name, strlen(name), usage);
    TZ_PUSH(s->by_name.arena, s->blobs, usage);
    return usage;
}

static void note_read(tz_c2_usage *usage) {
    usage->needed |= !usage->written && (!usage->maybe_written || usage->declared);
    usage->unread = false;
}

static bool is_layer(const char *type) {
    static const char *const stems[] = {"Conv",      "FC",       "SpatialBN",    "PRelu",
                                        "Int8C",     "Int8FC",   "InstanceNorm", "AffineChannel",
                                        "GroupNorm", "LayerNorm"};
    for (size_t i = 0; i < TZ_COUNT(stems); i++)
        if (!strncmp(type, stems[i], strlen(stems[i]))) return strcmp(type, "Int8Concat") != 0;
    return false;
}

/* `certain` is false in a net that may not run. */
static void walk(tz_c2_survey *s, const tz_c2_net *net, bool certain) {
    for (size_t n = 0; n < net->ops.count; n++) {
        const tz_c2_op *op = &net->ops.items[n];
        /* The net of a Do has names of its own. */
        bool branches = !strcmp(op->type, "If") || !strcmp(op->type, "While");
        const bool frees = !strcmp(op->type, "Free");
        for (size_t i = 0; i < op->inputs.count; i++) {
            tz_c2_usage *usage = usage_of(s, op->inputs.items[i]);
            note_read(usage);
            usage->data |= !i && !frees;
            usage->weight |= i && is_layer(op->type);
        }
        for (size_t i = 0; branches && i < op->args.count; i++)
            if (op->args.items[i].n) walk(s, op->args.items[i].n, false);
        for (size_t i = 0; i < op->outputs.count; i++) {
            tz_c2_usage *usage = usage_of(s, op->outputs.items[i]);
            usage->written |= certain && !branches;
            usage->maybe_written = true;
            usage->unread = !frees && (!i || (certain && n + 1 == net->ops.count));
        }
        s->only_fills &= !op->inputs.count;
    }
}

tz_c2_survey tz_c2_survey_net(tz_arena *arena, const tz_c2_net *net) {
    tz_c2_survey s = {.by_name.arena = arena, .only_fills = net->ops.count > 0};
    for (size_t i = 0; i < net->external_inputs.count; i++)
        usage_of(&s, net->external_inputs.items[i])->declared = true;
    walk(&s, net, true);
    if (net->external_outputs.count) {
        for (size_t i = 0; i < s.blobs.count; i++) s.blobs.items[i]->unread = true;
        for (size_t i = 0; i < net->external_outputs.count; i++) {
            size_t known = s.blobs.count;
            tz_c2_usage *usage = usage_of(&s, net->external_outputs.items[i]);
            if (usage->unread || s.blobs.count > known) TZ_PUSH(arena, s.outputs, usage->name);
            usage->needed |= usage->declared && !usage->written;
            usage->unread = false;
        }
        return s;
    }
    for (size_t i = 0; i < s.blobs.count; i++)
        if (s.blobs.items[i]->unread) TZ_PUSH(arena, s.outputs, s.blobs.items[i]->name);
    return s;
}

/* ---- Operators ---- */

typedef struct checker {
    tz_table counts; /* of the operators that have no translation, by type */
    tz_c2_names missing;
    tazza_status status; /* of the first of the others that does not fit its schema */
    tazza_error *err;
} checker;

static void check_ops(checker *k, const tz_c2_net *net) {
    tz_arena *arena = k->counts.arena;
    for (size_t n = 0; n < net->ops.count; n++) {
        const tz_c2_op *op = &net->ops.items[n];
        const tz_c2_schema *schema = tz_c2_schema_find(op->type);
        for (size_t i = 0; i < op->args.count; i++)
            if (op->args.items[i].n) check_ops(k, op->args.items[i].n);
        if (schema && schema->translate) {
            if (!k->status) k->status = tz_c2_check_op(op, (int)n, &schema, k->err);
            continue;
        }
        size_t *count = tz_table_get(&k->counts, op->type, strlen(op->type));
        if (!count) {
            tz_table_put(&k->counts, op->type, strlen(op->type), count = TZ_NEW(arena, size_t, 1));
            TZ_PUSH(arena, k->missing, op->type);
        }
        ++*count;
    }
}

tazza_status tz_c2_check_net(tz_arena *arena, const tz_c2_net *net, tazza_error *err) {
    checker k = {.counts.arena = arena, .err = err};
    check_ops(&k, net);
    if (!k.missing.count) return k.status;
    tz_fail(err, TAZZA_UNSUPPORTED, "%zu unsupported Caffe2 operator%s", k.missing.count,
            k.missing.count > 1 ? "s" : "");
    for (size_t i = 0; i < k.missing.count; i++) {
        const char *type = k.missing.items[i];
        size_t count = *(const size_t *)tz_table_get(&k.counts, type, strlen(type));
        tz_explain(err, "%s %s (%zu node%s%s)", i ? "," : ":", *type ? type : "one without a type",
                   count, count > 1 ? "s" : "",
                   tz_c2_schema_find(type) ? "; it runs only in a workspace" : "");
    }
    return TAZZA_UNSUPPORTED;
}
