/* One run of a session. A small model takes about a microsecond, so the usual path makes no Python
 * object but its results. */
#include "session.h"

#include <tazza/device.h>

enum { PORTS_ON_STACK = 32 };

/* The Python side of one input or output. Both are strong references, or NULL. */
typedef struct slot {
    PyObject *object; /* the input as it was given, or the output's result */
    PyObject *owner;  /* what an input's value points into, or what frees an output's */
} slot;

/* Both arrays have the inputs and then the outputs. */
typedef struct call {
    tzpy_session *self;
    tazza_value **values;
    slot *slots;
    const tazza_event *stop;
} call;

static Py_ssize_t refuse_name(const tzpy_session *self, const tzpy_ports *ports, PyObject *name) {
    PyObject *bytes = PyUnicode_Check(name) ? tzpy_text_bytes(name) : NULL;
    size_t position;
    tazza_error err;
    if (bytes && ports->find(self->session, PyBytes_AsString(bytes), &position, &err))
        tzpy_raise(&err);
    else
        tzpy_fail(TAZZA_BAD_TYPE, "found %R; expected the name of an %s", name,
                  ports == &self->inputs ? "input" : "output");
    Py_XDECREF(bytes);
    return -1;
}

static Py_ssize_t find(const tzpy_session *self, const tzpy_ports *ports, PyObject *name) {
    PyObject *position = PyDict_GetItemWithError(ports->positions, name);
    return position ? PyLong_AsSsize_t(position) : refuse_name(self, ports, name);
}

static int gather_dict(const call *c, PyObject *feed) {
    PyObject *name, *object;
    for (Py_ssize_t at = 0; PyDict_Next(feed, &at, &name, &object);) {
        Py_INCREF(object);
        Py_ssize_t i = find(c->self, &c->self->inputs, name);
        if (i >= 0 && !c->slots[i].object)
            c->slots[i].object = object;
        else
            Py_DECREF(object);
        if (i < 0) return -1;
    }
    return 0;
}

static int gather(const call *c, PyObject *feed) {
    if (PyDict_Check(feed)) return gather_dict(c, feed);
    if (!PyObject_HasAttrString(feed, "keys")) {
        tzpy_fail(TAZZA_BAD_TYPE, "input_feed: found %S; expected a dict from names to inputs",
                  Py_TYPE(feed));
        return -1;
    }
    PyObject *dict = PyDict_New();
    int failed = !dict || PyDict_Update(dict, feed) || gather_dict(c, dict);
    Py_XDECREF(dict);
    return -failed;
}

static int convert_inputs(const call *c, PyObject *feed) {
    if (gather(c, feed)) return -1;
    for (size_t i = 0; i < c->self->inputs.count; i++) {
        if (!c->slots[i].object) continue; /* the library says whether it may be missing */
        const tazza_port *port = tazza_session_input(c->self->session, i);
        c->values[i] = tzpy_device_input(c->slots[i].object, port, &c->slots[i].owner);
        if (!c->values[i] && !PyErr_Occurred())
            c->values[i] = tzpy_to_value(c->slots[i].object, port, &c->slots[i].owner);
        if (!c->values[i]) return -1;
    }
    return 0;
}

/* The position of the `i`th output wanted. NULL `names` stand for all. */
static Py_ssize_t wanted(const call *c, PyObject *names, Py_ssize_t i) {
    return names ? find(c->self, &c->self->outputs, PyTuple_GetItem(names, i)) : i;
}

static int bind_output(const call *c, size_t position, PyObject *buffer) {
    size_t i = c->self->inputs.count + position;
    if (!buffer) return -1;
    if (buffer == Py_None || c->values[i]) return 0;
    if (!PyUnicode_Check(buffer)) c->slots[i].object = Py_NewRef(buffer);
    c->values[i] = tzpy_device_output(buffer);
    if (!c->values[i] && !PyErr_Occurred())
        c->values[i] = tzpy_to_buffer(buffer, tazza_session_output(c->self->session, position));
    return c->values[i] ? 0 : -1;
}

/* Fresh memory costs more in page faults than a large output does to compute. So a list holds the
 * owners of each one's last two values, and a run takes back one that nothing else refers to. Two
 * are needed where a result is the next run's input. */
enum { SPARES = 2, SPARE_BYTES = 64 << 10 };

static void take_spares(const call *c, size_t count) {
    for (size_t i = 0; c->self->spares && i < count * SPARES; i++) {
        const size_t at = c->self->inputs.count + i / SPARES;
        PyObject *owner = PyList_GetItem(c->self->spares, (Py_ssize_t)i);
        if (c->values[at] || owner == Py_None || Py_REFCNT(owner) > 1) continue;
        c->slots[at].owner = Py_NewRef(owner);
        c->values[at] = PyCapsule_GetPointer(owner, NULL);
    }
}

static int keep_spare(tzpy_session *self, Py_ssize_t position, PyObject *owner) {
    const Py_ssize_t count = SPARES * (Py_ssize_t)self->outputs.count;
    if (!self->spares) {
        PyObject *nones = PyList_New(count);
        for (Py_ssize_t i = 0; nones && i < count; i++)
            PyList_SetItem(nones, i, Py_NewRef(Py_None));
        if (!nones) return -1;
        if (self->spares)
            Py_DECREF(nones); /* another thread came first */
        else
            self->spares = nones;
    }
    PyList_SetItem(self->spares, SPARES * position + 1,
                   Py_NewRef(PyList_GetItem(self->spares, SPARES * position)));
    return PyList_SetItem(self->spares, SPARES * position, Py_NewRef(owner));
}

static PyObject *deliver(const call *c, Py_ssize_t position) {
    const size_t at = c->self->inputs.count + (size_t)position;
    slot *own = &c->slots[at];
    tazza_value *value = c->values[at];
    c->values[at] = NULL;
    if (own->owner) return tzpy_from_owner(own->owner);
    const bool is_large =
        !tazza_value_device(value, NULL) &&
        (size_t)tazza_value_count(value) * tazza_dtype_size(tazza_value_dtype(value)) >=
            SPARE_BYTES;
    own->owner = tzpy_own_value(value);
    if (!own->owner || (is_large && keep_spare(c->self, position, own->owner))) return NULL;
    return tzpy_from_owner(own->owner);
}

static PyObject *collect(const call *c, PyObject *names, Py_ssize_t count) {
    PyObject *results = PyList_New(count);
    for (Py_ssize_t i = 0; results && i < count; i++) {
        Py_ssize_t position = wanted(c, names, i);
        size_t at = c->self->inputs.count + (size_t)position;
        if (position >= 0 && !c->slots[at].object && c->values[at])
            c->slots[at].object = deliver(c, position);
        if (position >= 0 && c->slots[at].object)
            PyList_SetItem(results, i, Py_NewRef(c->slots[at].object));
        else
            Py_CLEAR(results);
    }
    return results;
}

/* `names` and `buffers` are tuples or NULL. */
static PyObject *perform(const call *c, PyObject *names, PyObject *feed, PyObject *buffers) {
    tzpy_session *self = c->self;
    Py_ssize_t count = names ? PyTuple_Size(names) : (Py_ssize_t)self->outputs.count;
    size_t delivered = names ? 0 : self->outputs.count;
    for (Py_ssize_t i = 0; names && i < count; i++) {
        Py_ssize_t position = wanted(c, names, i);
        if (position < 0) return NULL;
        if (buffers && bind_output(c, (size_t)position, PyTuple_GetItem(buffers, i))) return NULL;
        if ((size_t)position >= delivered) delivered = (size_t)position + 1;
    }
    if (convert_inputs(c, feed)) return NULL;
    take_spares(c, delivered);

    tzpy_call unlocked;
    self->runs++;
    tzpy_begin(&unlocked);
    tazza_status status =
        tazza_session_run_until(self->session, c->stop, c->values, self->inputs.count,
                                c->values + self->inputs.count, delivered, &unlocked.err);
    PyObject *ran = tzpy_end(&unlocked, status);
    self->runs--;
    Py_XDECREF(ran);
    return ran ? collect(c, names, count) : NULL;
}

/* `*event` becomes what holds `*stop`. ONNX Runtime's own RunOptions have none. */
static int read_run_options(PyObject *options, PyObject **event, const tazza_event **stop) {
    if (!options || options == Py_None) return 0;
    PyObject *flag = PyObject_GetAttrString(options, "terminate");
    int terminate = flag ? PyObject_IsTrue(flag) : -1;
    Py_XDECREF(flag);
    if (terminate < 0)
        tzpy_fail(TAZZA_BAD_TYPE, "run_options: found %S; expected RunOptions", Py_TYPE(options));
    if (terminate > 0) tzpy_fail(TAZZA_CANCELLED, "not run: run_options.terminate is set");
    if (terminate) return -1;
    if (!PyObject_HasAttrString(options, "_stop")) return 0;
    *event = PyObject_GetAttrString(options, "_stop");
    if (*event && !tzpy_parse_event(*event, stop)) Py_CLEAR(*event);
    return *event ? 0 : -1;
}

static PyObject *run(PyObject *object, PyObject *names, PyObject *feed, PyObject *buffers,
                     PyObject *options) {
    tzpy_session *self = (tzpy_session *)object;
    if (!self->session) return tzpy_fail(TAZZA_BAD_ARGUMENT, "the session has no model");
    size_t count = self->inputs.count + self->outputs.count;
    tazza_value *few_values[PORTS_ON_STACK];
    slot few_slots[PORTS_ON_STACK];
    call c = {self, few_values, few_slots, NULL};
    if (count > PORTS_ON_STACK) {
        c.slots = PyMem_Malloc(count * (sizeof(slot) + sizeof(tazza_value *)));
        if (!c.slots) return PyErr_NoMemory();
        c.values = (tazza_value **)(c.slots + count);
    }
    memset(c.values, 0, count * sizeof(tazza_value *));
    memset(c.slots, 0, count * sizeof(slot));

    PyObject *event = NULL;
    PyObject *results =
        read_run_options(options, &event, &c.stop) ? NULL : perform(&c, names, feed, buffers);
    Py_XDECREF(event);

    for (size_t i = 0; i < count; i++) {
        if (i < self->inputs.count || !c.slots[i].owner) tazza_value_free(c.values[i]);
        Py_XDECREF(c.slots[i].object);
        Py_XDECREF(c.slots[i].owner);
    }
    if (count > PORTS_ON_STACK) PyMem_Free(c.slots);
    return results;
}

enum { OUTPUT_NAMES, INPUT_FEED, RUN_OPTIONS, PARAMETERS };

static bool parse(PyObject *const *args, Py_ssize_t count, PyObject *keywords, PyObject **given) {
    static const char *const names[] = {"output_names", "input_feed", "run_options"};
    if (count > PARAMETERS) return false;
    for (Py_ssize_t i = 0; i < count; i++) given[i] = args[i];
    for (Py_ssize_t k = 0; keywords && k < PyTuple_Size(keywords); k++) {
        PyObject *keyword = PyTuple_GetItem(keywords, k);
        int i = 0;
        while (i < PARAMETERS && PyUnicode_CompareWithASCIIString(keyword, names[i])) i++;
        if (i == PARAMETERS || given[i]) return false;
        given[i] = args[count + k];
    }
    return given[OUTPUT_NAMES] && given[INPUT_FEED];
}

PyObject *tzpy_run(PyObject *self, PyObject *const *args, Py_ssize_t count, PyObject *keywords) {
    PyObject *given[PARAMETERS] = {0};
    if (!parse(args, count, keywords, given))
        return tzpy_fail(TAZZA_BAD_TYPE,
                         "expected run(output_names, input_feed, run_options=None)");
    PyObject *asked = given[OUTPUT_NAMES];
    if (asked == Py_None) return run(self, NULL, given[INPUT_FEED], NULL, given[RUN_OPTIONS]);
    /* A tuple cannot change while the GIL is released. */
    PyObject *names = PyUnicode_Check(asked) ? NULL : PySequence_Tuple(asked);
    if (!names)
        return tzpy_fail(TAZZA_BAD_TYPE, "output_names: found %S; expected a list of names or None",
                         Py_TYPE(asked));
    PyObject *results =
        run(self, PyTuple_Size(names) ? names : NULL, given[INPUT_FEED], NULL, given[RUN_OPTIONS]);
    Py_DECREF(names);
    return results;
}

PyObject *tzpy_run_into(PyObject *self, PyObject *args) {
    PyObject *names, *feed, *buffers, *options;
    if (!PyArg_ParseTuple(args, "O!OO!O", &PyTuple_Type, &names, &feed, &PyTuple_Type, &buffers,
                          &options))
        return NULL;
    return run(self, names, feed, buffers, options);
}
