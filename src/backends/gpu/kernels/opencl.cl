/* The dialect of OpenCL C 1.2. */
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif

typedef signed char i8;
typedef uchar u8;
typedef short i16;
typedef ushort u16;
typedef int i32;
typedef uint u32;
typedef long i64;
typedef ulong u64;

#define KERNEL __kernel __attribute__((reqd_work_group_size(THREADS, 1, 1))) void
#define FUNCTION static inline
#define GLOBAL __global
#define LOCAL __local
#define BARRIER barrier(CLK_LOCAL_MEM_FENCE)
#define THREAD ((u32)get_local_id(0))
#define GROUP ((u32)get_group_id(0))
#define MUL_HIGH(a, b) ((u32)((u64)(a) * (b) >> 32))
#define AS_FLOAT(bits) as_float((u32)(bits))
#define AS_DOUBLE(bits) as_double((u64)(bits))
#define FLOAT_BITS(x) as_uint(x)

FUNCTION float from_f16(u16 bits) { return vload_half(0, (const __private half *)&bits); }

FUNCTION u16 to_f16(float x) {
    u16 bits;
    vstore_half_rte(x, 0, (__private half *)&bits);
    return bits;
}
