/* The texts of kernels/NAME.cl, which cmake/embed.cmake makes into arrays. */
#ifndef TZ_BACKENDS_GPU_SOURCES_H
#define TZ_BACKENDS_GPU_SOURCES_H

/* A source starts with one of the first two, and then the third. */
extern const char tz_gpu_source_opencl[], tz_gpu_source_cuda[], tz_gpu_source_common[];

/* The rest are bodies of kernels, or their parts. */
extern const char tz_gpu_source_map[], tz_gpu_source_move[], tz_gpu_source_filter[];
extern const char tz_gpu_source_tiles[], tz_gpu_source_matrices[], tz_gpu_source_patches[];
extern const char tz_gpu_source_window[];
extern const char tz_gpu_source_teams[], tz_gpu_source_reduce[], tz_gpu_source_peak[];
extern const char tz_gpu_source_normalize[];

#endif
