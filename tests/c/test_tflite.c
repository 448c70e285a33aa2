/* A TFLite model with some of everything: its state, and allocations that fail. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "check.h"

enum { MOST_WORDS = 2048, MOST_FIELDS = 32 };

/* ---- A FlatBuffer from text ----
 *
 * {a _ c} is a table, whose fields all take a word, and _ is absent. <a b> is a vector of words,
 * (a b) one of bytes that is written in words, and 'text' a string. */

typedef struct file {
    uint32_t words[MOST_WORDS];
    size_t count;
} file;

static const char *end_of(const char *text) {
    if (*text == '\'') return strchr(text + 1, '\'') + 1;
    if (!strchr("{<(", *text)) return text + strcspn(text, " }>)");
    for (text++; !strchr("}>)", *text);) text = *text == ' ' ? text + 1 : end_of(text);
    return text + 1;
}

static void put(file *f, size_t at, const char *text) {
    if (isdigit(*text) || *text == '-') {
        const float real = strtof(text, NULL);
        f->words[at] = (uint32_t)(int32_t)real;
        if (memchr(text, '.', (size_t)(end_of(text) - text)))
            memcpy(&f->words[at], &real, sizeof real);
        return;
    }
    const char *items[MOST_FIELDS];
    size_t count = 0, size = (size_t)(end_of(text) - text) - 2;
    for (const char *c = text + 1; *text != '\'' && c <= text + size;
         c = *c == ' ' ? c + 1 : end_of(c))
        if (*c != ' ') items[count++] = c;
    const size_t slots = f->count, start = *text == '{' ? slots + 2 + count / 2 : slots;
    f->count = start + 1 + (*text == '\'' ? size / 4 + 1 : count);
    assert_true(f->count <= MOST_WORDS && count <= MOST_FIELDS);
    f->words[at] = 4 * (start - at);
    f->words[start] = *text == '{'   ? 4 * (start - slots)
                      : *text == '<' ? count
                      : *text == '(' ? 4 * count
                                     : size;
    if (*text == '\'') memcpy(&f->words[start + 1], text + 1, size);
    uint16_t offsets[2 + MOST_FIELDS] = {4 + 2 * count, 4 + 4 * count};
    for (size_t i = 0; i < count; i++) {
        if (*items[i] == '_') continue;
        offsets[2 + i] = 4 + 4 * i;
        put(f, start + 1 + i, items[i]);
    }
    if (*text == '{') memcpy(&f->words[slots], offsets, offsets[0]);
}

#define CODES(scale) "{_ _ <" scale ">}"

/* Output 0 comes from a variable that counts up from 5. */
// clang-format off
static const char model_text[] =
    "{3 <{114} {3} {1} {23} {25} {6} {22} {24} {118} {45} {124} {9} {59} {_ _ _ 129} {_ _ _ 142}"
    "    {_ _ _ 143} {_ _ _ 144} {0} {119} {58} {40} {67}>"
    " <{<{<1 2 2 1> 0 0 'x' _ _ _ <-1 2 2 1>} {<> 9 0 'q' " CODES("0.1") "}"
    "    {<2 2 1 1> 9 1 'w' " CODES("0.5 0.25") "} {<> 9 0 'c' " CODES("0.2") "} {<> 9 0 'p' " CODES("0.2") "}"
    "    {<2> 2 2} {<> 9 0 'r' " CODES("0.2") "} {<> 9 0 's' " CODES("0.004") "} {} {<2> 2 3} {}"
    "    {<2 2> 0 4 'sparse' _ _ {<0 1> _ <{0 2} {1 0 1 {<0 1 2>} 1 {<1 0>}}>}} {<2 2>} {}"
    "    {<2> 0 4} {<4 2> 0 0 'h' _ 1} {} {<> 6 5} {} {<1> 2 5} {} {<> 13} {<> 0} {<> 0 6} {<> 0}"
    "    {} {} {<4> 2 7} {<> 9 0 't' " CODES("0.3") "}>"
    "   <0> <25 26 28>"
    "   <{0 <0> <1>} {1 <1 2 -1> <3> 1 {0 1 1 3}} {2 <3> <4> 5 {1 1 1 2 2}} {3 <4 5> <6> 15 {_ _ 1}}"
    "    {4 <6> <7> 9 {1.0}} {5 <7> <8>} {6 <8 9> <10>} {10 <11> <12>} {11 <10 12 14> <13>}"
    "    {7 <13 12 12 14 15> <16> 7 {4}} {8 <17 16> <18> 92 {1 1}} {9 <18 19 19 19> <20> 32 {0 1}}"
    "    {20 <20 19> <26>} {21 <27 2 1> <28> 49 {0 2 2}} {13 <> <> 103 {2}}"
    "    {14 <> <21> 111 {'' 'n'}} {15 <21> <22>} {17 <22 23> <24>} {16 <21 24>}"
    "    {18 <24> <25> 93 {3 1}}> 'main'}"
    "  {<{} {}> <0> <1> <{12 <0> <1>}>}"
    "  {<{<> 13} {<> 0 8}> <> <> <{14 <> <0> 111 {'' 'n'}} {16 <0 1>}>}"
    "  {<{} {<> 6} {<> 0 6}> <0> <1> <{19 <2 0> <1>}>}>"
    " 'a test' <{} {(16909060)} {(2 2)} {(-1 2)} {(0.5 -1.5)} {(1)} {(1.0)} {(1 4 4 2)} {(5.0)}>"
    " _ <{'note' 5}> <{<{'in' 0}> <{'out' 25}> 'key'}>}";
// clang-format on

static tazza_string model_file(void) {
    static file f;
    f = (file){.count = 2};
    memcpy(&f.words[1], "TFL3", 4);
    put(&f, 0, model_text);
    return (tazza_string){(const char *)f.words, 4 * f.count};
}

/* ---- Running it ---- */

/* Grants so many more blocks. */
static void *allocate(void *grants, size_t size, size_t alignment) {
    if (--*(int64_t *)grants < 0) return NULL;
    return aligned_alloc(alignment, (size + alignment - 1) / alignment * alignment);
}

static void release(void *grants, void *memory, size_t size) {
    (void)grants, (void)size;
    free(memory);
}

static tazza_status open_session(tazza_string bytes, const tazza_options *options,
                                 tazza_session **out, tazza_error *err) {
    tazza_model *model = NULL;
    TZ_TRY(tazza_model_read(bytes.data, bytes.size, options, &model, err));
    const tazza_status status = tazza_session_create(model, options, out, err);
    tazza_model_free(model);
    return status;
}

/* The loop negates the count, which ends it. */
static tazza_status next_count(const tazza_session *session, float *count, tazza_error *err) {
    float pixels[] = {1, -2, 3, 4};
    tazza_value *x = NULL, *y = NULL;
    TZ_TRY(
        tazza_tensor_wrap(TAZZA_FLOAT32, 4, (const int64_t[]){1, 2, 2, 1}, NULL, pixels, &x, err));
    const tazza_status status = tazza_session_run(session, &x, 1, &y, 1, err);
    if (!status && tazza_value_dtype(y) == TAZZA_FLOAT32 && tazza_value_count(y))
        *count = -*(const float *)tazza_value_data(y);
    tazza_value_free(x);
    tazza_value_free(y);
    return status;
}

static void expect_count(const tazza_session *session, int expected) {
    tazza_error err;
    float count = 0;
    expect_ok(next_count(session, &count, &err), &err);
    assert_int_equal((int)count, expected);
}

static void test_state(void **state) {
    (void)state;
    tazza_error err;
    tazza_session *first = NULL, *second = NULL;
    tazza_options options = {.size = sizeof options, .threads = 1};
    expect_ok(open_session(model_file(), &options, &first, &err), &err);
    assert_null(tazza_session_input(first, 1));
    assert_null(tazza_session_output(first, 3));
    assert_true(tazza_session_output(first, 2)->scale == 0.3F);
    expect_count(first, 6);
    expect_count(first, 7);
    options.signature = "key";
    options.share_state = first;
    expect_ok(open_session(model_file(), &options, &second, &err), &err);
    assert_string_equal(tazza_session_output(second, 0)->name, "out");
    tazza_session_free(first);
    expect_count(second, 8);
    expect_ok(tazza_session_reset(second, &err), &err);
    expect_count(second, 6);
    tazza_session_free(second);
}

static tazza_status open_and_run(tazza_string bytes, int64_t grants) {
    const tazza_allocator allocator = {allocate, release, &grants};
    const tazza_options options = {.size = sizeof options, .allocator = &allocator, .threads = 1};
    tazza_error err = {0};
    tazza_session *session = NULL;
    tazza_status status = open_session(bytes, &options, &session, &err);
    for (int i = 0; i < 2 && !status; i++) status = next_count(session, &(float){0}, &err);
    tazza_session_free(session);
    assert_true(!status || (err.status == status && err.message[0]));
    return status;
}

static void test_each_allocation_may_fail(void **state) {
    (void)state;
    tazza_status status = TAZZA_NO_MEMORY;
    for (int64_t grants = 0; status == TAZZA_NO_MEMORY && grants < 10000; grants++)
        status = open_and_run(model_file(), grants);
    assert_int_equal(status, TAZZA_OK);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_state),
        cmocka_unit_test(test_each_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
