#include <getopt.h>
#include <stdio.h>

#include "common/alloc.h"
#include "common/arena.h"
#include "common/descriptors.h"
#include "common/log.h"
#include "common/parent.h"
#include "common/text.h"
#include "proxyd/daemon.h"
#include "proxyd/helper/process.h"

enum {
    EXIT_ERROR = 2,
};

static const char usage[] =
    "Usage: proxyd [--home DIR] [--config FILE] [--set KEY=VALUE]... [--policy PRESET] [--check]\n"
    "\n"
    "Runs Postern's egress proxy in the foreground. SIGHUP reloads; SIGTERM drains and exits.\n"
    "\n"
    "  --home DIR        where all state lives (default: $POSTERN_HOME, or "
    "~/.local/state/postern)\n"
    "  --config FILE     read the settings from FILE, not from the home's config.yaml\n"
    "  --set KEY=VALUE   override a setting; `policyctl settings list` shows them all\n"
    "  --policy PRESET   allow-all, balanced or deny-all, if no preset has been chosen yet\n"
    "  --check           validate the settings and the store, and exit\n"
    "  --transient       exit once no `policyctl run` has needed it for a few seconds\n"
    "  --no-commands     run no secret's command or vault tool, whatever is asked later\n"
    "  --version         print the version\n"
    "  --help            print this\n"
    "\n"
    "Example:\n"
    "  proxyd --policy balanced --set listen.proxy=127.0.0.1:8080\n";

static const struct option flags[] = {
    {"home", required_argument, NULL, 'H'},  {"config", required_argument, NULL, 'c'},
    {"set", required_argument, NULL, 's'},   {"policy", required_argument, NULL, 'p'},
    {"check", no_argument, NULL, 'k'},       {"version", no_argument, NULL, 'v'},
    {"help", no_argument, NULL, 'h'},        {"transient", no_argument, NULL, 't'},
    {"no-commands", no_argument, NULL, 'n'}, {0},
};

/* What follows '=' may be a password. */
static int refuse_argument(const char *problem, const char *argument)
{
    struct slice name;
    struct slice value;
    slice_cut(slice_of(argument), '=', &name, &value);
    log_error("%s '%s'; see proxyd --help", problem, SHOWN(name));
    return EXIT_ERROR;
}

static int print(const char *text)
{
    return fputs(text, stdout) < 0 || fflush(stdout) != 0 ? EXIT_ERROR : 0;
}

static int run(const struct control_options *options, bool check, const struct daemon_options *own)
{
    struct error err;
    if (!descriptors_hold_standard())
        error_set_errno(&err, "cannot open /dev/null");
    else if (check ? daemon_check(options, &err) : daemon_run(options, own, &err))
        return check ? print("The settings and the store are valid.\n") : 0;
    log_error("%s", err.message);
    return EXIT_ERROR;
}

/* The original is what a process listing shows. */
static const char *keep_override(struct arena *copies, char *argument)
{
    size_t size = strlen(argument) + 1;
    const char *copy = memcpy(xcheck(arena_alloc(copies, size)), argument, size);
    parent_blot_credentials(argument);
    return copy;
}

int main(int argc, char **argv)
{
    if (argc == 1 && strcmp(argv[0], HELPER_PROCESS_NAME) == 0)
        helper_process_serve();
    AUTO_FREE const char **overrides = xcalloc((size_t)argc, sizeof(char *));
    struct control_options options = {.overrides = overrides, .daemon = true};
    __attribute__((cleanup(arena_release))) struct arena copies = {0};
    bool check = false;
    struct daemon_options own = {0};
    for (int flag; (flag = getopt_long(argc, argv, ":h", flags, NULL)) != -1;) {
        switch (flag) {
        case 'H':
            options.home = optarg;
            break;
        case 'c':
            options.config_file = optarg;
            break;
        case 's':
            overrides[options.override_count++] = keep_override(&copies, optarg);
            break;
        case 'p':
            options.preset = optarg;
            break;
        case 'k':
            check = true;
            break;
        case 't':
            own.transient = true;
            break;
        case 'n':
            own.no_commands = true;
            break;
        case 'v':
            return print("proxyd " POSTERN_VERSION "\n");
        case 'h':
            return print(usage);
        default:
            return refuse_argument(flag == ':' ? "a value must follow" : "unknown flag",
                                   argv[optind - 1]);
        }
    }
    return optind < argc ? refuse_argument("unexpected argument", argv[optind])
                         : run(&options, check, &own);
}
