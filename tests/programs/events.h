// Lets a program say what each of its lines does to device memory, as "event kind bytes line".
#pragma once
#include <stdio.h>

#define SAYING(event, kind, bytes, call) (call), printf("%s %s %zu %d\n", event, kind, (size_t)(bytes), __LINE__)
#define ALLOCATES(kind, bytes, call) SAYING("allocate", kind, bytes, call)
#define FREES(kind, bytes, call) SAYING("free", kind, bytes, call)
#define FAILS(kind, bytes, call) SAYING("fail", kind, bytes, call)

// No device has this much.
#define TOO_MUCH ((size_t)1 << 46)
