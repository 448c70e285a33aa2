/* A trainer, held in a capsule. tazza.Trainer sees to it that one thread uses it at a time. */
#include "arrays.h"
#include "calls.h"

#include <tazza/train.h>

static const char capsule_name[] = "tazza.trainer";

static int parse_trainer(PyObject *capsule, void *out) {
    return (*(void **)out = tzpy_unwrap(capsule, capsule_name)) != NULL;
}

static int parse_bytes(PyObject *bytes, void *text) { return PyArg_Parse(bytes, "y", text); }

/* A tuple of bytes, as a list that ends with NULL; None is NULL. The caller frees it. */
static bool parse_texts(PyObject *tuple, const char *const **out) {
    *out = tuple == Py_None ? NULL : tzpy_parse_each(tuple, sizeof(char *), parse_bytes);
    return *out || tuple == Py_None;
}

static void release(void *trainer) { tazza_trainer_free(trainer); }

static PyObject *trainer_create(PyObject *Py_UNUSED(module), PyObject *args) {
    const tazza_model *model;
    tazza_options options;
    tazza_train_options how = {.size = sizeof how};
    PyObject *train, *freeze;
    _Static_assert(sizeof(long long) == sizeof(int64_t), "counts are parsed in place");
    if (!PyArg_ParseTuple(args, "O&O&(yzi)(ydddpddd)(yLLd)(dd)(OO)(pK)", tzpy_parse_model, &model,
                          tzpy_parse_options, &options, &how.loss, &how.output, &how.class_axis,
                          &how.optimizer, &how.learning_rate, &how.weight_decay, &how.momentum,
                          &how.nesterov, &how.beta1, &how.beta2, &how.epsilon, &how.schedule,
                          &how.warmup_steps, &how.schedule_steps, &how.schedule_factor,
                          &how.clip_norm, &how.clip_value, &train, &freeze, &how.training_mode,
                          &how.seed) ||
        tzpy_import_numpy())
        return NULL;
    PyObject *capsule = NULL;
    if (parse_texts(train, &how.train) && parse_texts(freeze, &how.freeze)) {
        tazza_trainer *trainer;
        tzpy_call call;
        tzpy_begin(&call);
        const tazza_status status =
            tazza_trainer_create(model, &how, &options, &trainer, &call.err);
        Py_XDECREF(tzpy_end(&call, status));
        capsule = tzpy_hold(trainer, capsule_name, release, status, &call.err);
    }
    PyMem_Free((void *)how.train);
    PyMem_Free((void *)how.freeze);
    return capsule;
}

static size_t count_weights(const tazza_trainer *trainer) {
    size_t count = 0;
    while (tazza_trainer_weight(trainer, count, NULL)) count++;
    return count;
}

static PyObject *trainer_inputs(PyObject *Py_UNUSED(module), PyObject *capsule) {
    const tazza_trainer *trainer;
    if (!parse_trainer(capsule, &trainer)) return NULL;
    PyObject *names = PyList_New(0);
    const tazza_port *port;
    for (size_t i = 0; names && (port = tazza_trainer_input(trainer, i)); i++)
        tzpy_append(&names, tzpy_text(port->name));
    return names;
}

static PyObject *trainer_weights(PyObject *Py_UNUSED(module), PyObject *capsule) {
    const tazza_trainer *trainer;
    if (!parse_trainer(capsule, &trainer)) return NULL;
    PyObject *pairs = PyList_New(0);
    const tazza_value *w;
    const char *name;
    for (size_t i = 0; pairs && (name = tazza_trainer_weight(trainer, i, &w)); i++)
        tzpy_append(&pairs, Py_BuildValue("(NN)", tzpy_text(name),
                                          tzpy_array_over(tazza_value_dtype(w), tazza_value_rank(w),
                                                          tazza_value_dims(w), NULL,
                                                          tazza_value_data(w), false, capsule)));
    return pairs;
}

static PyObject *trainer_progress(PyObject *Py_UNUSED(module), PyObject *capsule) {
    const tazza_trainer *trainer;
    if (!parse_trainer(capsule, &trainer)) return NULL;
    return Py_BuildValue("(Ld)", (long long)tazza_trainer_steps(trainer),
                         tazza_trainer_learning_rate(trainer));
}

static PyObject *trainer_set_rate(PyObject *Py_UNUSED(module), PyObject *args) {
    tazza_trainer *trainer;
    double rate;
    if (!PyArg_ParseTuple(args, "O&d", parse_trainer, &trainer, &rate)) return NULL;
    tazza_error err;
    return tazza_trainer_set_learning_rate(trainer, rate, &err) ? tzpy_raise(&err)
                                                                : Py_NewRef(Py_None);
}

/* ---- Batches ---- */

enum { STEP, LOSS, PREDICT, GRADIENTS };

/* `values` has `count` inputs, the target, and then room for the results. */
static PyObject *work_on(tazza_trainer *trainer, int work, tazza_value **values, size_t count,
                         size_t result_count) {
    tazza_value **results = values + count + 1;
    const tazza_value *target = values[count];
    double loss = 0;
    tzpy_call call;
    tzpy_begin(&call);
    const tazza_status status =
        work == STEP ? tazza_trainer_step(trainer, values, count, target, &loss, &call.err)
        : work == GRADIENTS
            ? tazza_trainer_gradients(trainer, values, count, target, &loss, results, &call.err)
            : tazza_trainer_evaluate(trainer, values, count, target, &loss,
                                     result_count ? results : NULL, &call.err);
    PyObject *fine = tzpy_end(&call, status), *arrays = fine ? PyList_New(0) : NULL;
    Py_XDECREF(fine);
    for (size_t i = 0; arrays && i < result_count; i++) {
        tzpy_append(&arrays, tzpy_from_value(results[i]));
        results[i] = NULL;
    }
    return arrays ? Py_BuildValue("(dN)", loss, arrays) : NULL;
}

/* The tuple has an item for each input and then the target, each of which may be None. */
static PyObject *trainer_run(PyObject *Py_UNUSED(module), PyObject *args) {
    static const tazza_port target = {.name = "target", .type = "numbers"};
    tazza_trainer *trainer;
    int work;
    PyObject *given;
    if (!PyArg_ParseTuple(args, "O&iO!", parse_trainer, &trainer, &work, &PyTuple_Type, &given))
        return NULL;
    const size_t count = (size_t)PyTuple_Size(given);
    if (!count) return tzpy_fail(TAZZA_BAD_ARGUMENT, "the target is missing");
    const size_t result_count = work == GRADIENTS ? count_weights(trainer) : work == PREDICT;
    tazza_value **values = PyMem_Calloc(count + result_count, sizeof(tazza_value *));
    PyObject **owners = PyMem_Calloc(count, sizeof(PyObject *));
    bool fine = values && owners;
    if (!fine) PyErr_NoMemory();
    for (size_t i = 0; fine && i < count; i++) {
        PyObject *item = PyTuple_GetItem(given, (Py_ssize_t)i);
        const tazza_port *port = tazza_trainer_input(trainer, i);
        if (item != Py_None)
            fine = (values[i] = tzpy_to_value(item, port ? port : &target, &owners[i]));
    }
    PyObject *result = fine ? work_on(trainer, work, values, count - 1, result_count) : NULL;
    for (size_t i = 0; values && i < count + result_count; i++) tazza_value_free(values[i]);
    for (size_t i = 0; owners && i < count; i++) Py_XDECREF(owners[i]);
    PyMem_Free(values);
    PyMem_Free(owners);
    return result;
}

/* ---- Files ---- */

static PyObject *trainer_save(PyObject *Py_UNUSED(module), PyObject *args) {
    const tazza_trainer *trainer;
    const char *path;
    if (!PyArg_ParseTuple(args, "O&y", parse_trainer, &trainer, &path)) return NULL;
    tzpy_call call;
    tzpy_begin(&call);
    PyObject *fine = tzpy_end(&call, tazza_trainer_save(trainer, path, &call.err));
    Py_XDECREF(fine);
    return fine ? tzpy_text(call.err.message) : NULL;
}

static PyObject *trainer_checkpoint(PyObject *Py_UNUSED(module), PyObject *args) {
    const tazza_trainer *trainer;
    const char *path, *const *metadata;
    PyObject *texts;
    if (!PyArg_ParseTuple(args, "O&yO", parse_trainer, &trainer, &path, &texts) ||
        !parse_texts(texts, &metadata))
        return NULL;
    tzpy_call call;
    tzpy_begin(&call);
    PyObject *result =
        tzpy_end(&call, tazza_trainer_checkpoint(trainer, path, metadata, &call.err));
    PyMem_Free((void *)metadata);
    return result;
}

static PyObject *trainer_resume(PyObject *Py_UNUSED(module), PyObject *args) {
    tazza_trainer *trainer;
    const char *path, *key, *text;
    if (!PyArg_ParseTuple(args, "O&y", parse_trainer, &trainer, &path)) return NULL;
    tzpy_call call;
    tzpy_begin(&call);
    PyObject *fine = tzpy_end(&call, tazza_trainer_resume(trainer, path, &call.err));
    PyObject *entries = fine ? PyList_New(0) : NULL;
    Py_XDECREF(fine);
    for (size_t i = 0; entries && (key = tazza_trainer_metadata(trainer, i, &text)); i++)
        tzpy_append(&entries, Py_BuildValue("(NN)", tzpy_text(key), tzpy_text(text)));
    return entries;
}

int tzpy_add_trainer(PyObject *module) {
    static PyMethodDef functions[] = {
        {"trainer_create", trainer_create, METH_VARARGS, "Makes a trainer of a model."},
        {"trainer_inputs", trainer_inputs, METH_O, "The names of its inputs."},
        {"trainer_weights", trainer_weights, METH_O, "Names and read-only views, in pairs."},
        {"trainer_progress", trainer_progress, METH_O, "The count of steps, and the next rate."},
        {"trainer_set_rate", trainer_set_rate, METH_VARARGS, "Replaces the learning rate."},
        {"trainer_run", trainer_run, METH_VARARGS, "Gives a batch's loss, and a list of results."},
        {"trainer_save", trainer_save, METH_VARARGS, "Writes ONNX, and gives any warning."},
        {"trainer_checkpoint", trainer_checkpoint, METH_VARARGS, "Writes a checkpoint."},
        {"trainer_resume", trainer_resume, METH_VARARGS, "Reads one, and gives its metadata."},
        {0},
    };
    return PyModule_AddFunctions(module, functions);
}
