/* Cut-off and altered files are read or refused, and nothing else: most telling under ASan. */
#ifndef TESTS_DAMAGE_H
#define TESTS_DAMAGE_H

#include "check.h"

typedef tazza_status reader(const void *bytes, size_t size, tazza_error *err);

/* Reads a sound file, then each start of it, then many copies with a few bytes changed. With
 * `cuts_show`, every start must be refused. */
void damage(reader *parse, tazza_string file, bool cuts_show);

#endif
