/* Forking the chain for a takeover, and joining the branch again. */
#include "audit/writer_state.h"

bool writer_seal_now(struct audit_writer *writer, const struct seal_marks *marks, struct error *err)
{
    pthread_mutex_lock(&writer->lock);
    bool ok = writer->current || writer_start_file(writer, err);
    if (ok) {
        writer->current->seal.marks = *marks;
        writer->claims_files |= marks->fork;
        writer_retire(writer);
        ok = writer_finish_retired(writer, err);
    }
    pthread_mutex_unlock(&writer->lock);
    return ok;
}

bool writer_check_main_line(const struct audit_writer *writer, struct error *err)
{
    return !writer->chain.branch ||
           FAIL(err, ERROR_HOME_TAKEN, "another daemon has taken over the audit files");
}

/* A fork that still waits for its seal loses its mark. One that has it is joined by the next. */
static void call_off_fork(struct audit_writer *writer)
{
    struct seal_link sealed = {0};
    struct error err;
    pthread_mutex_lock(&writer->lock);
    LIST_EACH (link, &writer->retired) {
        struct audit_file *file = CONTAINER_OF(link, struct audit_file, link);
        if (!file->sealed)
            file->seal.marks.fork = false;
        else if (file->seal.marks.fork)
            sealed = file->seal.self;
    }
    sealed.branch = sealed.number;
    if (sealed.number && (writer->current || writer_start_file(writer, &err))) {
        writer->current->seal.marks.join = sealed;
        writer_retire(writer);
    }
    pthread_mutex_unlock(&writer->lock);
}

bool audit_writer_fork(struct audit_writer *writer, struct error *err)
{
    pthread_mutex_lock(&writer->upkeep);
    bool ok = writer_check_main_line(writer, err) &&
              writer_seal_now(writer, &(struct seal_marks){.fork = true}, err);
    if (ok)
        writer->chain.branch = writer->chain.head.number;
    else
        call_off_fork(writer);
    pthread_mutex_unlock(&writer->upkeep);
    return ok;
}

/* The caller holds `upkeep`. */
static bool end_branch(struct audit_writer *writer, struct seal_link *last, struct error *err)
{
    INVARIANT(writer->chain.branch);
    pthread_mutex_lock(&writer->lock);
    if (writer->current)
        writer_retire(writer);
    bool ok = writer_finish_retired(writer, err);
    pthread_mutex_unlock(&writer->lock);
    *last = writer->chain.head;
    last->branch = writer->chain.branch;
    return ok;
}

bool audit_writer_end_branch(struct audit_writer *writer, struct seal_link *last, struct error *err)
{
    pthread_mutex_lock(&writer->upkeep);
    bool ok = end_branch(writer, last, err);
    pthread_mutex_unlock(&writer->upkeep);
    return ok;
}

/* What the other writer left goes first, since a file of it may hold the main line's next seal. */
static bool resume_main_line(struct audit_writer *writer, struct error *err)
{
    struct list own = {0};
    const struct audit_chain branch = writer->chain;
    pthread_mutex_lock(&writer->lock);
    for (struct link *link; (link = list_pop(&writer->retired));)
        list_append(&own, link);
    bool ok =
        audit_chain_resume(&writer->chain, writer->folder, err) && writer_recover(writer, err);
    for (struct link *link; (link = list_pop(&own));)
        list_append(&writer->retired, link);
    pthread_mutex_unlock(&writer->lock);
    if (!ok) {
        writer->chain.head = branch.head;
        writer->chain.marks = branch.marks;
        writer->chain.branch = branch.branch;
    }
    return ok;
}

bool audit_writer_rejoin(struct audit_writer *writer, struct error *err)
{
    struct seal_marks marks = {0};
    pthread_mutex_lock(&writer->upkeep);
    bool ok = end_branch(writer, &marks.join, err) && resume_main_line(writer, err) &&
              writer_seal_now(writer, &marks, err);
    pthread_mutex_unlock(&writer->upkeep);
    return ok;
}

bool audit_writer_join(struct audit_writer *writer, const struct seal_link *last, struct error *err)
{
    pthread_mutex_lock(&writer->upkeep);
    bool ok = writer_check_main_line(writer, err) &&
              writer_seal_now(writer, &(struct seal_marks){.join = *last}, err);
    pthread_mutex_unlock(&writer->upkeep);
    return ok;
}
