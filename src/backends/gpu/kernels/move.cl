/* A thread for each element that is moved. A side that has no layout is dense. PICKS adds indices
 * to the place of the source; where one is out of range, the element is OUTSIDE. */
#ifndef TO_AT
#define TO_AT(i) (i)
#endif
#ifndef FROM_AT
#define FROM_AT(i) (i)
#endif
#define PICK(source, stride)           \
    {                                  \
        const i32 picked = source;     \
        inside &= picked >= 0;         \
        from += (u32)picked * (stride); \
    }
#define PICK_CHECKED(source, size, stride)                          \
    {                                                               \
        const i64 given = source, whole = size;                     \
        const bool fits = given >= -whole && given < whole;         \
        if (!fits) FAULT(given, whole);                             \
        PICK(!fits ? -1 : (i32)(given < 0 ? given + whole : given), stride) \
    }

const u32 element = GROUP * THREADS + THREAD;
if (element < count) {
#if defined(FILLING)
    TO[element] = FILLING;
#elif defined(PICKS)
    u32 from = FROM_AT(element);
    bool inside = true;
    PICKS(element)
    TO[element] = inside ? FROM[from] : OUTSIDE;
#else
    TO[TO_AT(element)] = FROM[FROM_AT(element)];
#endif
}
