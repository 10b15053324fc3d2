// Opens the loader itself, as runtimes do, and probes it for functions old and new.
#include <dlfcn.h>
#include <stdint.h>

#include "program.h"

int main(void) {
    say("global", dlsym(RTLD_DEFAULT, "zeInit") != NULL);
    void *loader = dlopen("libze_loader.so.1", RTLD_NOW);
    REQUIRE(loader);
    say("recent", dlsym(loader, "zeInitDrivers") != NULL);
    say("message", dlerror() != NULL);
    int (*init)(uint32_t) = dlsym(loader, "zeInit"), (*get)(uint32_t *, void *) = dlsym(loader, "zeDriverGet");
    REQUIRE(init(0) == 0);
    uint32_t count = 0;
    for (int i = 0; i < 7; i++) REQUIRE(get(&count, NULL) == 0);
    say("drivers", count);
    return dlclose(loader);
}
