/* Lets AddressSanitizer see the bounds of what is carved out of a larger block. */
#ifndef TZ_BASE_SANITIZER_H
#define TZ_BASE_SANITIZER_H

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
enum { TZ_RED_ZONE = 16 };
#define TZ_POISON(memory, size) ASAN_POISON_MEMORY_REGION(memory, size)
#define TZ_UNPOISON(memory, size) ASAN_UNPOISON_MEMORY_REGION(memory, size)
#else
enum { TZ_RED_ZONE = 0 };
#define TZ_POISON(memory, size) ((void)(memory), (void)(size))
#define TZ_UNPOISON(memory, size) ((void)(memory), (void)(size))
#endif

#endif
