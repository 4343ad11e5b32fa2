/* What a command is. Parsing, the request, help, completion and the manual come from these rows.
 *
 * A command runs in steps, and a row names only those that it needs:
 *   its arguments fill a JSON request -> prepare -> the operation -> render, or the JSON as it is.
 */
#pragma once

#include "common/json.h"
#include "policyctl/console.h"

enum status {
    STATUS_OK,
    STATUS_DENIED,
    STATUS_ERROR,
};

enum parameter_kind {
    PARAMETER_TEXT,
    PARAMETER_SWITCH,   /* takes no value, and is true */
    PARAMETER_NUMBER,   /* a whole number from 1 up */
    PARAMETER_REPEATED, /* a list with one item each time it is given */
    PARAMETER_PAIRS,    /* an object with one KEY=VALUE each time it is given */
    PARAMETER_BYTES,    /* to be judged rather than refused: invalid UTF-8 becomes U+FFFD */
    PARAMETER_SECRET,   /* text that is wiped from the arguments and never quoted */
    PARAMETER_REST,     /* all the words after "--", as they are, in the invocation's `rest` */
};

/* A flag, or else a positional argument. A list of them ends with a zeroed one. */
struct parameter {
    const char *flag;  /* without its dashes; NULL for a positional argument */
    const char *value; /* what help calls its value; NULL for a switch */
    const char *key;   /* in the request; with NULL it goes to the options, under its flag */
    const char *help;
    enum parameter_kind kind;
    bool required;
    char letter;         /* of the short form, if it has one */
    const char *choices; /* the only values, as "a|b", for what policyctl itself acts on */
    const char *offers;  /* likewise, but only for completion: the operation checks the value */
};

#define USUAL_METHODS "GET|HEAD|POST|PUT|PATCH|DELETE|OPTIONS"

#define PARAMETERS(...) ((const struct parameter[]){__VA_ARGS__, {0}})

/* One run of a command. */
struct invocation {
    const struct command *command; /* NULL if the words only ask for help on `topic` */
    char topic[32];                /* the first word of some commands, or "" for all */
    json_t *request;
    json_t *options;
    char *const *rest; /* ends with NULL */
    struct console *console;
    char *idle_home; /* the home, once an operation has run there with no daemon */
    bool incomplete; /* some input could not be read, so success is STATUS_DENIED */
};

struct command {
    const char *words;
    const char *summary;
    const char *details; /* more for --help, or NULL */
    const char *example; /* the arguments, as typed at a shell */
    const struct parameter *parameters;

    /* Completes the request or asks for confirmation. The home is not held meanwhile. */
    bool (*prepare)(struct invocation *call, struct error *err);
    const char *operation;
    /* Makes the answer where there is no operation, or more than one. */
    json_t *(*answer)(struct invocation *call, struct error *err);
    void (*render)(const struct invocation *call, const json_t *answer);
    /* A key of the answer that must be true, else the status is STATUS_DENIED. */
    const char *verdict_key;
    /* Replaces all the steps, for a command that writes as it reads. */
    bool (*stream)(struct invocation *call, struct error *err);
    const char *stream_flag; /* if set, it streams only when this flag is given */
};

struct command_group {
    const char *title;
    const struct command *commands; /* ends with a zeroed one */
};

/* Every group, in the order of the help. Ends with a zeroed one. */
extern const struct command_group command_groups[];

extern const struct command run_commands[], policy_commands[], policy_file_commands[],
    check_commands[], audit_query_commands[], audit_report_commands[], audit_chain_commands[],
    approval_commands[], sandbox_commands[], kit_commands[], secret_commands[], ca_commands[],
    org_commands[], firewall_commands[], system_commands[], completion_commands[];

/* The flags that every command takes. */
extern const struct parameter common_parameters[];

/* Walks all commands: NULL gives the first, and the last gives NULL. */
const struct command *command_next(const struct command *previous);

/* Walks a command's own parameters and then the common ones, likewise. `command` may be NULL. */
const struct parameter *parameter_next(const struct command *command,
                                       const struct parameter *previous);

/* Whether the command's words are `topic` and more. Every command is under "". */
bool command_is_under(const struct command *command, const char *topic);

/* Whether some command is under these words. */
bool command_is_topic(const char *words);

/* If so, no stray word may be quoted in an error: it could be the secret, misplaced. */
bool command_takes_secret(const struct command *command);

/* Options by their flag. The text is NULL if the flag was not given. */
bool invocation_has(const struct invocation *call, const char *flag);
const char *invocation_text(const struct invocation *call, const char *flag);
