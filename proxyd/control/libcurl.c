#include "proxyd/control/libcurl.h"

#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

#define SYMBOL(name) {"curl_" #name, &libcurl.name},

struct libcurl libcurl;

static const struct {
    const char *name;
    void *member;
} symbols[] = {LIBCURL_FUNCTIONS(SYMBOL)};

static bool find_symbols(void *library)
{
    for (size_t i = 0; i < COUNT_OF(symbols); i++) {
        void *function = dlsym(library, symbols[i].name);
        if (!function)
            return false;
        memcpy(symbols[i].member, &function, sizeof function);
    }
    return true;
}

static bool open_library(struct error *err)
{
    void *library = dlopen("libcurl.so.4", RTLD_NOW);
    if (library && find_symbols(library))
        return true;
    error_set(err, ERROR_UNAVAILABLE,
              "a remote org.source needs libcurl: %s; install libcurl 7.84 or later", dlerror());
    if (library)
        dlclose(library);
    return false;
}

bool libcurl_load(struct error *err)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static bool loaded;
    pthread_mutex_lock(&lock);
    bool ok = loaded = loaded || open_library(err);
    pthread_mutex_unlock(&lock);
    return ok;
}
