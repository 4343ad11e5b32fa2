#include "credstore/supply.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/alloc.h"
#include "credstore/keep.h"

struct supply {
    atomic_size_t references;
    struct source source;
    struct arena source_texts;

    pthread_mutex_t lock; /* guards all that follows */
    struct supply_content content;
    struct slice previous;
    struct arena content_texts;
    bool busy;
    struct list waiters;
    int64_t fetched_at; /* when the last fetch ended */
    char failure[200];  /* empty if it succeeded */
};

struct supply *supply_new(const struct source *source)
{
    struct supply *supply = xcalloc(1, sizeof *supply);
    atomic_init(&supply->references, 1);
    pthread_mutex_init(&supply->lock, NULL);
    supply->source = *source;
    supply->source.name = keep_terminated(&supply->source_texts, slice_of(source->name)).ptr;
    supply->source.text = keep_terminated(&supply->source_texts, source->text);
    return supply;
}

struct supply *supply_ref(struct supply *supply)
{
    atomic_fetch_add(&supply->references, 1);
    return supply;
}

void supply_unref(struct supply *supply)
{
    if (!supply || atomic_fetch_sub(&supply->references, 1) != 1)
        return;
    pthread_mutex_destroy(&supply->lock);
    arena_release(&supply->source_texts);
    arena_release(&supply->content_texts);
    free(supply);
}

const struct source *supply_source(const struct supply *supply)
{
    return &supply->source;
}

static bool keep(struct arena *arena, struct slice *text)
{
    return !text->len || arena_keep(arena, text);
}

static enum supply_state state_of(const struct supply *supply, int64_t since, int64_t now)
{
    const struct supply_content *content = &supply->content;
    bool has_value = content->value.len > 0;
    bool answered = supply->fetched_at && supply->fetched_at >= since;
    if (answered && supply->failure[0])
        return has_value && now < content->usable_until ? SUPPLY_READY : SUPPLY_FAILED;
    if (has_value && (answered || now < content->due_at))
        return SUPPLY_READY;
    if (supply->source.kind == SOURCE_OAUTH && !content->renewer.len)
        return has_value ? SUPPLY_READY : SUPPLY_EMPTY;
    return SUPPLY_DUE;
}

enum supply_state supply_read(struct supply *supply, int64_t since, int64_t now,
                              struct arena *arena, struct supply_view *view)
{
    if (supply->source.kind == SOURCE_VALUE) {
        *view = (struct supply_view){.value = supply->source.text};
        return keep(arena, &view->value) ? SUPPLY_READY : SUPPLY_NO_MEMORY;
    }
    pthread_mutex_lock(&supply->lock);
    enum supply_state state = state_of(supply, since, now);
    struct slice failure = {supply->failure,
                            state == SUPPLY_FAILED ? strlen(supply->failure) + 1 : 0};
    *view = (struct supply_view){supply->content.value, supply->previous, supply->content.renewer};
    bool kept = keep(arena, &view->value) && keep(arena, &view->previous) &&
                keep(arena, &view->renewer) && keep(arena, &failure);
    pthread_mutex_unlock(&supply->lock);
    view->failure = failure.len ? failure.ptr : NULL;
    return kept ? state : SUPPLY_NO_MEMORY;
}

static bool keep_content(struct arena *arena, struct supply_content *content)
{
    return keep(arena, &content->value) && keep(arena, &content->renewer) &&
           keep(arena, &content->details);
}

bool supply_put(struct supply *supply, const struct supply_content *content)
{
    struct supply_content copy = *content;
    struct arena texts = {0};
    pthread_mutex_lock(&supply->lock);
    bool replaces = supply->content.value.len && !slice_equal(copy.value, supply->content.value);
    struct slice previous = replaces ? supply->content.value : supply->previous;
    bool kept = keep_content(&texts, &copy) && keep(&texts, &previous);
    if (kept) {
        struct arena old = supply->content_texts;
        supply->content = copy;
        supply->previous = previous;
        supply->content_texts = texts;
        texts = old;
    }
    pthread_mutex_unlock(&supply->lock);
    arena_release(&texts);
    return kept;
}

bool supply_get(struct supply *supply, struct arena *arena, struct supply_content *content)
{
    pthread_mutex_lock(&supply->lock);
    *content = supply->content;
    bool kept = keep_content(arena, content);
    pthread_mutex_unlock(&supply->lock);
    return kept;
}

bool supply_take_turn(struct supply *supply)
{
    pthread_mutex_lock(&supply->lock);
    bool taken = !supply->busy;
    supply->busy = true;
    pthread_mutex_unlock(&supply->lock);
    return taken;
}

bool supply_take_turn_if_due(struct supply *supply, int64_t since, int64_t now)
{
    pthread_mutex_lock(&supply->lock);
    bool taken = !supply->busy && state_of(supply, since, now) == SUPPLY_DUE;
    supply->busy |= taken;
    pthread_mutex_unlock(&supply->lock);
    return taken;
}

static void wake_all(struct supply *supply)
{
    supply->busy = false;
    for (struct link *link; (link = list_pop(&supply->waiters));) {
        struct supply_waiter *waiter = CONTAINER_OF(link, struct supply_waiter, link);
        waiter->wake(waiter);
    }
}

void supply_end_turn(struct supply *supply, const char *failure, int64_t now)
{
    pthread_mutex_lock(&supply->lock);
    supply->fetched_at = now;
    (void)snprintf(supply->failure, sizeof supply->failure, "%s", failure ? failure : "");
    wake_all(supply);
    pthread_mutex_unlock(&supply->lock);
}

void supply_yield_turn(struct supply *supply)
{
    pthread_mutex_lock(&supply->lock);
    wake_all(supply);
    pthread_mutex_unlock(&supply->lock);
}

int64_t supply_failed_at(struct supply *supply)
{
    pthread_mutex_lock(&supply->lock);
    int64_t failed_at = supply->failure[0] ? supply->fetched_at : 0;
    pthread_mutex_unlock(&supply->lock);
    return failed_at;
}

void supply_await(struct supply *supply, struct supply_waiter *waiter)
{
    pthread_mutex_lock(&supply->lock);
    if (supply->busy)
        list_append(&supply->waiters, &waiter->link);
    else
        waiter->wake(waiter);
    pthread_mutex_unlock(&supply->lock);
}

void supply_cancel(struct supply *supply, struct supply_waiter *waiter)
{
    pthread_mutex_lock(&supply->lock);
    link_remove(&waiter->link);
    pthread_mutex_unlock(&supply->lock);
}
