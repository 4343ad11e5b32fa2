#include <locale.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "common/alloc.h"
#include "common/arena.h"
#include "common/descriptors.h"
#include "common/json_memory.h"
#include "common/parent.h"
#include "policyctl/program.h"
#include "policyctl/run/inheritance.h"

/* With no daemon any command may hold the keys. The hard limit stays, for the command of `run`. */
static bool forbid_core_files(void)
{
    struct rlimit limit;
    return getrlimit(RLIMIT_CORE, &limit) == 0 &&
           setrlimit(RLIMIT_CORE, &(struct rlimit){0, limit.rlim_max}) == 0 &&
           prctl(PR_SET_DUMPABLE, 0) == 0;
}

static bool prepare_process(struct error *err)
{
    (void)setlocale(LC_CTYPE, "C.UTF-8"); /* only for the width of characters in tables */
    json_memory_install();
    inheritance_save();
    return (descriptors_hold_standard() && signal(SIGPIPE, SIG_IGN) != SIG_ERR &&
            forbid_core_files()) ||
           FAIL_ERRNO(err, "cannot set the process up");
}

/* The originals are what a process listing shows. A URL among them may hold a password, and any
 * argument of a `secret` command may be the secret, if only by mistake. */
static char **keep_arguments(struct arena *copies, int count, char **arguments)
{
    char **kept = xcheck(arena_alloc(copies, ((size_t)count + 1) * sizeof *kept));
    bool is_secret = false;
    for (int i = 0; i < count; i++) {
        size_t size = strlen(arguments[i]) + 1;
        kept[i] = memcpy(xcheck(arena_alloc(copies, size)), arguments[i], size);
        parent_blot_credentials(arguments[i]);
        is_secret = is_secret || (i > 0 && strcmp(kept[i], "secret") == 0);
    }
    for (int i = 1; is_secret && i < count; i++) {
        if (strcmp(kept[i], "secret") != 0)
            memset(arguments[i], '*', strlen(kept[i]));
    }
    kept[count] = NULL;
    return kept;
}

int main(int argc, char **argv)
{
    struct arena copies = {0};
    argv = keep_arguments(&copies, argc, argv);
    struct error err;
    struct console console = console_detect();
    bool ready = prepare_process(&err);
    enum status status = ready ? program_run(argv + (argc > 0), &console) : STATUS_ERROR;
    if (!ready || !console_flush(&console, &err)) {
        status = STATUS_ERROR;
        console_note(&console, "policyctl: %s", err.message);
        console_flush_notes(&console);
    }
    console_free(&console);
    arena_release(&copies);
    return (int)status;
}
