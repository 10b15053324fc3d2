// Two kernels share a variable that outlives their launches. The third does without it.
global int remembered = 100;

#ifdef SPECIALISED
__attribute__((overloadable)) int __spirv_SpecConstant(int id, int otherwise);
#define STRIDE __spirv_SpecConstant(3, 1)
#else
#define STRIDE 7
#endif

kernel void remember(global int *x) { remembered += *x + 1; }

kernel void recall(global int *x) { *x = remembered; }

kernel void advance(global int *x) {
    for (int i = 0; i < STRIDE; i++) {
        *x += 1;
    }
}
