#include "proxyd/flags.h"

#include <getopt.h>

const struct daemon_flag daemon_flags[] = {
    {"home", 'H', "DIR",
     "Where all state lives (default: $POSTERN_HOME, or ~/.local/state/postern; for root, "
     "/var/lib/postern if it exists)"},
    {"config", 'c', "FILE", "Read the settings from FILE, not from the home's config.yaml"},
    {"set", 's', "KEY=VALUE", "Override a setting; may repeat. 'policyctl settings' lists them"},
    {"policy", 'p', "PRESET", "allow-all, balanced or deny-all, if no preset has been chosen yet"},
    {"check", 'k', NULL, "Validate the settings and the store, and exit"},
    {"takeover", 'T', NULL, "Replace the home's running proxyd, and refuse no connection"},
    {"transient", 't', NULL, "Exit once no 'policyctl run' has needed it for a few seconds"},
    {"no-commands", 'n', NULL, "Run no secret's command or vault tool, whatever is asked later"},
    {"version", 'v', NULL, "Print the version"},
    {"help", 'h', NULL, "Show this help"},
    {0},
};

int daemon_flags_next(int argc, char **argv)
{
    struct option options[COUNT_OF(daemon_flags)] = {0};
    for (size_t i = 0; daemon_flags[i].name; i++) {
        const struct daemon_flag *flag = &daemon_flags[i];
        options[i] = (struct option){flag->name, flag->value ? required_argument : no_argument,
                                     NULL, flag->code};
    }
    return getopt_long(argc, argv, ":h", options, NULL);
}

void daemon_flags_write_help(struct buf *out)
{
    buf_append_string(out, "Usage: proxyd [FLAGS]\n\n"
                           "Runs Postern's egress proxy in the foreground. "
                           "SIGHUP reloads; SIGTERM drains and exits.\n\n");
    for (const struct daemon_flag *flag = daemon_flags; flag->name; flag++) {
        AUTO_BUF struct buf name = {0};
        buf_printf(&name, "--%s %s", flag->name, flag->value ? flag->value : "");
        buf_printf(out, "  %-17s %s\n", buf_string(&name), flag->help);
    }
    buf_append_string(out,
                      "\nExample:\n  proxyd --policy balanced --set listen.proxy=127.0.0.1:8080\n");
}
