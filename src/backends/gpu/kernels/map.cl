/* A thread for each element of an elementwise program. */
const u32 element = GROUP * THREADS + THREAD;
if (element < count) STORE(element);
