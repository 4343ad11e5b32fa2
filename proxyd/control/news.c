#include "proxyd/control/news.h"

#include "proxyd/control/state.h"

void news_listen(struct control *control, news_fn *listener, void *context)
{
    pthread_mutex_lock(&control->writer_lock);
    control->news_listener = listener;
    control->news_context = context;
    pthread_mutex_unlock(&control->writer_lock);
}

void news_tell(const struct control *control, enum news_kind kind, const json_t *news)
{
    if (control->news_listener)
        control->news_listener(control->news_context, kind, news);
}

void news_gather(const struct control *control)
{
    if (control_is_attached(control))
        control->hooks.collect_log(control->hooks.context);
}

uint64_t news_revision(struct control *control)
{
    struct generation *current = control_current(control);
    uint64_t revision = current ? current->revision : 0;
    generation_unref(current);
    return revision;
}
