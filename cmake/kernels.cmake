# The same kernel sources are compiled once for each instruction set in `isas`, and added to
# `objects`. A set that extends another with integer instructions gets only integer*.c.
file(GLOB kernel_sources CONFIGURE_DEPENDS src/backends/cpu/kernels/*.c)
file(GLOB integer_sources CONFIGURE_DEPENDS src/backends/cpu/kernels/integer*.c)

foreach(isa ${isas})
  set(isa_sources ${kernel_sources})
  set(definitions TZ_TARGET=${isa} TZ_TARGET_${isa})
  if(extended_by_${isa})
    set(isa_sources ${integer_sources})
    list(APPEND definitions TZ_TARGET_${extended_by_${isa}})
  endif()
  if(isa_sources)
    add_library(tazza_${isa} OBJECT ${isa_sources})
    target_include_directories(tazza_${isa} PRIVATE include src)
    target_compile_definitions(tazza_${isa} PRIVATE ${definitions})
    target_compile_options(tazza_${isa} PRIVATE ${flags_${isa}} -ftree-vectorize)
    # To clang, TZ_UNROLL on a loop that may end early is worth a warning.
    target_compile_options(tazza_${isa} PRIVATE $<$<C_COMPILER_ID:Clang>:-Wno-pass-failed>)
    if(TAZZA_FUZZ) # clang takes minutes to optimise an unrolled, instrumented tile
      target_compile_options(tazza_${isa} PRIVATE -O0 -fno-sanitize=fuzzer-no-link)
    elseif(TAZZA_SANITIZE)
      target_compile_options(tazza_${isa} PRIVATE -O1)
    endif()
    list(APPEND objects $<TARGET_OBJECTS:tazza_${isa}>)
  endif()
endforeach()
