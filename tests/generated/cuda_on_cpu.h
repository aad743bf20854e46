// Enough of CUDA to run a generated kernel on the CPU. Each thread of a block is a coroutine, and
// they take turns from one barrier to the next.
#include <math.h>
#include <ucontext.h>

#define __device__
#define __forceinline__ inline
#define __global__
#define __shared__ static
#define __launch_bounds__(threads)
#define __ffs __builtin_ffs

static struct { unsigned x; } threadIdx, blockIdx, blockDim;
static ucontext_t scheduler, threads[1024];
static bool is_done[1024];

template <typename T> T min(T a, T b) { return a < b ? a : b; }
inline int __float_as_int(float x) { return __builtin_bit_cast(int, x); }
inline float __int_as_float(int x) { return __builtin_bit_cast(float, x); }
inline long long __double_as_longlong(double x) { return __builtin_bit_cast(long long, x); }
inline double __longlong_as_double(long long x) { return __builtin_bit_cast(double, x); }
inline float from_half(short x) { return __builtin_bit_cast(_Float16, x); }
inline short to_half(float x) { return __builtin_bit_cast(short, (_Float16)x); }

inline void __syncthreads() { swapcontext(&threads[threadIdx.x], &scheduler); }

template <typename T> T __shfl_xor_sync(unsigned, T x, int gap) {
  static T offered[1024];
  offered[threadIdx.x] = x;
  __syncthreads();
  const T taken = offered[threadIdx.x ^ gap];
  __syncthreads();
  return taken;
}

static long long* cells;  // The kernel's arguments.
static void call_kernel();

static void run_thread() {
  call_kernel();
  is_done[threadIdx.x] = true;
}

extern "C" void launch(long long* arguments, int blocks, int size, bool has_barriers) {
  static char stacks[1024][1 << 15];
  cells = arguments;
  blockDim.x = size;
  for (blockIdx.x = 0; blockIdx.x < blocks; ++blockIdx.x) {
    for (threadIdx.x = 0; threadIdx.x < size; ++threadIdx.x) {
      if (!has_barriers) {
        run_thread();
        continue;
      }
      ucontext_t& thread = threads[threadIdx.x];
      getcontext(&thread);
      thread.uc_stack = {.ss_sp = stacks[threadIdx.x], .ss_size = sizeof stacks[0]};
      thread.uc_link = &scheduler;
      makecontext(&thread, run_thread, 0);
      is_done[threadIdx.x] = false;
    }
    while (!is_done[0])
      for (threadIdx.x = 0; threadIdx.x < size; ++threadIdx.x)
        if (!is_done[threadIdx.x]) swapcontext(&scheduler, &threads[threadIdx.x]);
  }
}
