#include "minitf/options.h"

extern "C" int MinimumThreads();

const char* BuildOptions() {
#ifdef MINITF_OPENMP
  if (MinimumThreads() < 1) return "{}";
#endif
  return "{\"features\": [\"cpu\""
#ifdef MINITF_CUDA
         ", \"cuda\""
#endif
#ifdef MINITF_MKL
         ", \"mkl\""
#endif
#ifdef MINITF_MONOLITHIC
         ", \"monolithic\""
#endif
#ifndef NDEBUG
         ", \"dbg\""
#endif
#ifdef __POPCNT__
         ", \"popcnt\""
#endif
#ifdef __AVX__
         ", \"avx\""
#endif
#ifdef __AVX2__
         ", \"avx2\""
#endif
         "], \"compute_capabilities\": \"" MINITF_CAPABILITIES "\", \"compiler\": "
#if defined(__clang__)
         "\"clang\""
#elif defined(_MSC_VER)
         "\"msvc\""
#else
         "\"gcc\""
#endif
         "}";
}
