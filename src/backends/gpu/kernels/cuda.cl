/* The dialect of CUDA C++, as NVRTC takes it: with no header. */
typedef signed char i8;
typedef unsigned char u8;
typedef short i16;
typedef unsigned short u16;
typedef int i32;
typedef unsigned u32;
typedef long long i64;
typedef unsigned long long u64;

#define KERNEL extern "C" __global__ void __launch_bounds__(THREADS)
#define FUNCTION static __device__ __forceinline__
#define GLOBAL
#define LOCAL __shared__
#define BARRIER __syncthreads()
#define THREAD threadIdx.x
#define GROUP blockIdx.x
#define MUL_HIGH(a, b) __umulhi(a, b)
#define AS_FLOAT(bits) __uint_as_float(bits)
#define AS_DOUBLE(bits) __longlong_as_double((i64)(bits))
#define FLOAT_BITS(x) __float_as_uint(x)

FUNCTION float from_f16(u16 bits) {
    float x;
    asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
    return x;
}

FUNCTION u16 to_f16(float x) {
    u16 bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
    return bits;
}
