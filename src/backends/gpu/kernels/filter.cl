/* One axis of a linear or cubic Resize, with a thread for each result. */
const u32 element = GROUP * THREADS + THREAD;
if (element < count) {
    const u32 row = quot(element, inner), place = rest(row, new_extent);
    const u32 start = quot(row, new_extent) * old_extent * inner.size + rest(element, inner);
    float sum = 0;
    for (u32 tap = FIRST[place]; tap < FIRST[place + 1]; tap++)
        sum += WEIGHTS[tap] * X(start + SOURCES[tap] * inner.size);
    STORE(element, sum);
}
