#include "damage.h"

#include <stdlib.h>
#include <string.h>

enum { MUTATIONS = 4000 };

/* In a block of just that size, so that a read past the end is caught. */
static tazza_status read_altered(reader *parse, tazza_string file, size_t size, uint64_t *seed) {
    unsigned char *bytes = malloc(size + !size);
    memcpy(bytes, file.data, size);
    for (int64_t left = seed && size ? random_between(seed, 1, 3) : 0; left > 0; left--) {
        unsigned char *byte = &bytes[random_next(seed) % size];
        uint64_t choice = random_next(seed);
        *byte = (unsigned char)(choice & 1 ? choice >> 8 : *byte + (choice >> 8) % 5 - 2);
    }
    tazza_error err = {0};
    tazza_status status = parse(bytes, size, &err);
    free(bytes);
    assert_int_not_equal(status, TAZZA_NO_MEMORY);
    assert_true(!status || (err.status == status && err.message[0]));
    return status;
}

void damage(reader *parse, tazza_string file, bool cuts_show) {
    tazza_error err;
    expect_ok(parse(file.data, file.size, &err), &err);
    for (size_t size = 0; size < file.size; size++) {
        tazza_status status = read_altered(parse, file, size, NULL);
        assert_true(status || !cuts_show);
    }
    uint64_t seed = 1;
    int refused = 0;
    for (int i = 0; i < MUTATIONS; i++) refused += read_altered(parse, file, file.size, &seed) != 0;
    assert_in_range(refused, 1, MUTATIONS - 1);
}
