/* Lets AddressSanitizer see the bounds of what is carved out of a larger block. */
#ifndef TZ_BASE_SANITIZER_H
#define TZ_BASE_SANITIZER_H

#ifdef __has_feature /* how clang tells */
#if __has_feature(address_sanitizer) && !defined(__SANITIZE_ADDRESS__)
#define __SANITIZE_ADDRESS__ 1
#endif
#endif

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
