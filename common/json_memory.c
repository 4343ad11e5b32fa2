#include "common/json_memory.h"

#include <malloc.h>
#include <pthread.h>
#include <stdlib.h>

#include "common/alloc.h"

/* The parser cannot bear to have its token buffer fail to grow: it aborts, or overruns a string. So
 * the first allocation that fails gets the spare, and the input then ends at once. */
struct load {
    struct slice rest;
    void *spare;
    size_t spare_size;
    bool starved;
};

static json_malloc_t underlying;
static _Thread_local bool tolerant;
static _Thread_local struct load *current_load;

static void *take_spare(struct load *load, size_t size)
{
    void *spare = size <= load->spare_size ? load->spare : NULL;
    if (spare)
        load->spare = NULL;
    load->starved = true;
    return spare;
}

static void *allocate(size_t size)
{
    void *memory = underlying(size);
    if (!memory && current_load)
        return take_spare(current_load, size);
    return tolerant ? memory : xcheck(memory);
}

static void wipe_and_free(void *memory)
{
    if (memory)
        explicit_bzero(memory, malloc_usable_size(memory));
    free(memory);
}

static void install(void)
{
    json_get_alloc_funcs(&underlying, NULL);
    json_set_alloc_funcs(allocate, wipe_and_free);
}

void json_memory_install(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, install);
}

void json_memory_tolerate_failure(void)
{
    tolerant = true;
}

static size_t feed_byte(void *out, size_t room, void *context)
{
    struct load *load = context;
    (void)room;
    if (load->starved || !load->rest.len)
        return 0;
    *(char *)out = load->rest.ptr[0];
    load->rest = slice_skip(load->rest, 1);
    return 1;
}

json_t *json_memory_load(struct slice text, size_t flags, json_error_t *fault)
{
    if (!tolerant)
        return json_loadb(text.ptr ? text.ptr : "", text.len, flags, fault);
    struct load load = {.rest = text, .spare_size = 2 * (text.len + 1)}; /* the buffer doubles */
    load.spare = malloc(load.spare_size);
    load.starved = !load.spare;
    current_load = &load;
    json_auto_t *value = json_load_callback(feed_byte, &load, flags, fault);
    current_load = NULL;
    free(load.spare);
    return load.starved ? NULL : json_incref(value);
}
